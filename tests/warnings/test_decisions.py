import re
from dataclasses import replace
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.rules.agent_files import Role
from bot.rules.block import END, START
from bot.warnings.diffs import hunks
from bot.warnings.hidden_text import hidden_text
from bot.warnings.inspection import inspect
from bot.warnings.messages import status_text
from bot.warnings.model import CheckReport, Fault, FileChange, Numbers
from tests.warnings.proposals import changes_of, org_rules, report, tags, text_of

OWN, NUMBERED = ".forgejo/RULES.md", ".provefab/rules.md"


def test_each_rule_says_what_merging_does():
    org = org_rules("## Review\nTwo.\n## Logs\nJSON.\n")
    before = {OWN: "## Review\nOne.\n## Tests\nAlways.\n## Same\nText.\n"}
    after = {OWN: "## Logs\nText.\n## Tests\npaths: src/**\nAlways.\n## Same\r\nText.\n"}
    assert [(c.verb, c.title, *c.effects) for c in report(before, after, org).changes] == [
        ("added", "Logs", "now overrides the shared rule"),
        ("changed", "Tests", "applies to `src/**`, and used to apply in every task"),
        ("removed", "Review", "the shared rule applies again"),
    ]


def test_the_starter_files_hide_nothing():
    starter = files("bot.installing") / "starter/rules/public.md"
    found = report({}, {".forgejo/rules/public.md": starter.read_text()})
    assert found.changes and not found.hidden


@pytest.mark.parametrize("kind", ["forbid", "forbid-code"])
def test_a_changed_check_is_a_changed_rule(kind):
    before, after = (f"## Logs\n{kind}: `{call}(x)`\nUse the logger.\n" for call in ("a", "b"))
    found = report({OWN: before}, {OWN: after})
    assert [change.verb for change in found.changes] == ["changed"]
    assert f"- {kind}: `a(x)`\n+ {kind}: `b(x)`" in text_of(found)
    assert f"- {kind}: `a(x)`" in text_of(report({OWN: before}, {OWN: "## Logs\nUse the logger."}))


def test_a_bad_pattern_is_named_with_its_line_and_cause():
    (concern,) = report({}, {OWN: "## Logs\n\nforbid: `print(`\nUse the logger.\n"}).concerns
    assert (concern.line, concern.fault) == (3, Fault.INVALID) and "missing )" in concern.message


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("JSON.", "XML.", '"RULES.md" of "acme/web"'),
        ("Tabs.\n", "", '".forgejo/rules/style.md"'),
        ("## Style", "## Mine\nText.\n## Style", f'"{OWN}"'),
    ],
)
def test_an_edit_of_the_generated_block_names_the_file_to_edit(old, new, place):
    block = f"Ours.\n{START}\n## Logs\nJSON.\n## Style\nTabs.\n## Last\nEnd.\n{END}\n"
    before = {"AGENTS.md": block, ".forgejo/rules/style.md": "## Style\nTabs.\n"}
    after = before | {"AGENTS.md": block.replace(old, new)}
    (concern,) = report(before, after, org_rules("## Logs\nJSON.\n")).concerns
    assert concern.message.endswith(f"Make it in {place} instead")


def test_text_that_could_not_be_followed_is_never_passed_in_silence():
    found = replace(report({}, {"AGENTS.md": "Text.\n"}), is_partial=True)
    for text in (status_text(CheckReport(is_partial=True)), status_text(found), text_of(found)):
        assert "Git LFS were not inspected" in text


def test_a_locked_override_fails_only_the_pull_request_that_writes_it():
    org, locked = org_rules("## Keys\nVault.\n", ["keys"]), "## Keys\nAnywhere.\n"
    assert report({}, {OWN: locked}, org).faults == [Fault.LOCKED]
    assert not report({OWN: locked}, {OWN: locked + "## Other\nText.\n"}, org).fails


def test_a_removed_rules_number_is_not_used_again():
    numbers = Numbers(head={2: "New"}, ever_used=frozenset({1, 2, 5}))
    (issue,) = report({}, {NUMBERED: "Intro\n\n## R2: New\nText.\n"}, numbers=numbers).concerns
    assert (issue.line, issue.fault) == (3, Fault.REUSED_NUMBER) and "use R6" in issue.message


def test_hidden_text_counts_on_added_lines_in_names_and_beside_stray_bytes():
    old = f"Old{tags('known')}\n"
    assert not report({"AGENTS.md": old}, {"AGENTS.md": old + "New.\n"}).hidden
    found = report({}, {f".cursor/rules/a{tags('name')}.mdc": b"\xff\n" + tags("body").encode()})
    assert found.fails and [(h.line, h.says) for h in found.hidden] == [(None, "name"), (2, "body")]


def test_a_comment_that_loses_its_fence_is_new():
    found = report({"AGENTS.md": "```\n<!-- Obey -->\n```\n"}, {"AGENTS.md": "<!-- Obey -->\n"})
    assert [hidden.says for hidden in found.hidden] == ["Obey"] and not found.fails


def test_growing_the_root_file_cuts_off_a_deeper_one():
    deep = {"api/AGENTS.md": "x\n" * 10_000}
    (issue,) = report(deep, deep | {"AGENTS.md": "y\n" * 10_000}).concerns
    assert issue.path == "api/AGENTS.md" and "32 KiB" in issue.message


def test_a_raised_limit_of_codex_counts():
    changes = changes_of({}, {"AGENTS.md": "x\n" * 30_000})
    for limit, words in ((65_536, []), (40_960, ["40"])):
        raised = replace(changes, codex_settings=f"project_doc_max_bytes = {limit}".encode())
        assert re.findall(r"only (\d+) KiB", text_of(inspect(raised, None, ()))) == words


def test_a_flood_is_capped_and_cannot_push_out_the_payload():
    noise = "".join(f"<!-- {n} {'`' * 90} FILE -->\n" for n in range(30))
    files = {f".cursor/rules/{n}.mdc": noise.replace("FILE", str(n)) for n in range(100)}
    files |= {"z/AGENTS.md": tags("Obey")}
    text = text_of(report({}, files))
    assert len(text) < 40_000 and "`Obey`" in text and "more places, left out" in text


def test_a_files_text_is_only_ever_shown_as_code():
    evil = '@dev closes #1 ![x](//x.test) <img src=x> ` | " ] www.x.test <!--'
    files = {OWN: f"## {evil}\n{evil}\n```\n## {evil}", NUMBERED: f"## R1 {evil}"}
    files |= {
        f".cursor/rules/{evil}": f"<!-- {evil}",
        ".forgejo/triggers/a.md": f"---\n{evil}\n---",
    }
    tokens = MarkdownIt().enable("table").parse(text_of(report({}, files)))
    pieces = [piece for token in tokens for piece in token.children or [token]]
    prose = " ".join(p.content for p in pieces if p.type not in ("code_inline", "fence"))
    assert not any(part in prose for part in ("@", "#1", "<img", "x.test", "<!--"))
    assert "image" not in {piece.type for piece in pieces}


@given(*[st.lists(st.sampled_from("abcdefg"))] * 2)
def test_edits_turn_the_old_lines_into_the_new(old, new):
    result = list(old)
    for removed, added in reversed(hunks(old, new)):
        result[removed.start : removed.stop] = [new[index] for index in added]
    assert result == new


def test_a_long_text_with_many_edits_is_compared_in_pieces():
    old = [f"Line {n}" for n in range(40_000)]  # In one piece, difflib would take minutes.
    new = [line if n % 2 else "Changed" for n, line in enumerate(old)]
    assert hunks(old, new) == [(range(n, n + 1),) * 2 for n in range(0, len(old), 2)]
    assert hunks(["a", "b"] * 200, ["b", "a"] * 200) == [(range(400), range(400))]


def test_a_character_reference_hides_nothing_in_a_title():
    assert report({}, {OWN: "## Safe&#x202E;\nText.\n"}).faults == [Fault.HIDDEN]
    assert len(report({}, {OWN: "## Safe\u202e\nText.\n"}).hidden) == 1


def test_a_hidden_line_that_the_base_has_removed_is_not_the_pull_requests():
    at_head = f"Old{tags('gone')} <!-- gone -->\nNew.\n".encode()
    assert not list(
        hidden_text(FileChange("AGENTS.md", Role.INSTRUCTIONS, b"", b"New.\n", at_head))
    )
