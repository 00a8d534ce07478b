"""Decides which of a model's rules a proposal carries, alike for the bot and `rulekeeper mine`."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from bot.base.decoding import to_text
from bot.base.redaction import redact
from bot.forge.tree import Tree, TreeTooLarge
from bot.learning.llm.excerpts import cut
from bot.learning.llm.finishing import finish
from bot.learning.llm.model_learner import ModelLearner
from bot.learning.llm.selecting import select
from bot.proposals.chooser import Chooser
from bot.proposals.model import MAX_RULES, Draft, Selection

MAX_SETTINGS = 1200  # Characters of one tool's settings.

_TOOL_FILE = re.compile(
    r".*(lint|prettier|ruff|flake8|clang-|rubocop|stylua|luacheck|rustfmt|clippy|biome|typos"
    r"|pre-commit|editorconfig|checkstyle|yapf|phpcs).*|pyproject\.toml"
)
_COMMENT = re.compile(r"^\s*(#|//).*", re.M)


@dataclass(frozen=True)
class Surroundings:
    """What a model is told of the repository."""

    files: Collection[str] = ()  # Empty if they are not known.
    tools: Mapping[str, str] = field(default_factory=dict)  # Linters' settings, by file.

    @classmethod
    async def of(cls, tree: Tree, may_send_code: bool) -> Self:
        files: Collection[str] = ()
        with suppress(TreeTooLarge):
            files = list(await tree.files())
        tools = {
            name: "" for name in sorted(await tree.listing(tree.sha)) if _TOOL_FILE.fullmatch(name)
        }
        for path in tools if may_send_code else ():
            text = to_text(await tree.bytes_at(path))
            text = text[max(text.find("[tool."), 0) :][: 10 * MAX_SETTINGS]
            tools[path] = cut(redact(_COMMENT.sub("", text)), MAX_SETTINGS)
        return cls(files, tools)


async def screen(
    model: ModelLearner,
    chooser: Chooser,
    drafts: Sequence[Draft],
    around: Surroundings | None,
    known: Iterable[str],
) -> Selection:
    """Choose among drafts. What a person or their agent has worded is not the model's to judge.

    The organisation's rules have no surroundings, and keep their words.
    """
    session, cache = model.session, model.answers.replies
    given = [draft for draft in drafts if draft.origin != "model"]
    learned = [draft for draft in chooser.undecided(drafts) if draft.origin == "model"]
    ranked, left_out = await select(session, cache, learned, known, around.tools if around else {})
    while True:
        best, ranked = ranked[:MAX_RULES], ranked[MAX_RULES:]
        if around:
            best, refused = await finish(session, cache, best, around.files)
            left_out += refused
        chosen = await chooser.choose([*given, *best])
        left_out += [each for each in chosen.left_out if each not in left_out]
        if chosen.rules or not ranked:
            return replace(chosen, left_out=left_out, waiting=chosen.waiting + len(ranked))
