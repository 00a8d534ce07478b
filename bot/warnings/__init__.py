"""Warns on pull requests that change what agents are told. `jobs` runs three steps:

Read    `survey` finds what agents read in a tree, with `agent_settings`. `reading` compares the
        base with what git says would land, into the `model`.
Decide  `inspection` gathers `hidden_text`, `rule_changes` and `file_changes`, which use `diffs`.
Write   `messages` words the status and the comment, whose list of changes is the `outline`.

Beside that path, `generated` knows the bot's own files, `notes` adds cost and the `impact` of a
change to `.rules`, and `default_branch` finds what passed no check.
"""
