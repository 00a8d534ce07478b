"""What a proposal is made of."""

from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bot.base.fingerprints import fingerprint
from bot.evidence.model import Evidence
from bot.publish.text import Pieces
from bot.rules.headings import heading_key, key_without_tags
from bot.rules.model import Check, Rule, Section

BRANCH_PREFIX = "rulekeeper/proposals"
MAX_RULES = 5  # That one proposal adds, removes and rewords, together.
KEPT_FOR_PRUNING = 2  # Of those, so that rules do not only grow.

Origin = Literal[
    "mined",  # In a reviewer's or an agent's own words.
    "model",
    "request",  # `/rulekeeper remember`.
    "suggestion",  # By somebody's coding agent.
]


class Proof(NamedTuple):
    """A check, and its record on the repository's history."""

    check: Check
    caught: int  # The pull requests in which it matches a line that a reviewer objected to,
    pulls: int  # of so many.
    lines: int  # Recently merged lines that it ran on.
    others: int  # Its matches among those.
    confirmed: int  # A sample of them. A model took each for a breach.


@dataclass(frozen=True)
class Draft:
    """A rule that any producer would like to propose, worded for the repository's audience."""

    id: str  # `L` and eight hex digits. It stays the same while the evidence grows.
    title: str
    text: str
    paths: tuple[str, ...]
    origin: Origin
    evidence: tuple[Evidence, ...] = ()  # The most typical first. No text if it may not be quoted.
    sources: frozenset[int] = frozenset()  # Whose text it holds, as `BotPull` takes them.
    by: str = ""  # The login of whoever suggested it, if their token tells.
    offered: Check | None = None  # By a model. Only a proven check is written.
    proof: Proof | None = None

    @property
    def one_per_unit(self) -> list[Evidence]:
        """The most typical evidence of each pull request or session."""
        first: dict[str, Evidence] = {}
        for each in self.evidence:
            first.setdefault(each.unit, each)
        return list(first.values())

    @property
    def pulls(self) -> list[Evidence]:
        """The evidence of the pull requests that it comes from, the most typical first."""
        return [each for each in self.one_per_unit if each.pull]

    def rests_on(self, ids: Container[str]) -> bool:
        """Is most of its evidence among these?"""
        return 2 * sum(each.id in ids for each in self.evidence) > len(self.evidence)

    @property
    def sessions(self) -> int:
        return len(self.one_per_unit) - len(self.pulls)


@dataclass(frozen=True)
class Pruning:
    """A rule in force to remove or to reword, with reasons that the proposal's readers may see."""

    rule: Rule
    why: Pieces  # Follows "It".
    stays: Rule | None = None  # The other copy of a duplicate.
    text: str | None = None  # The new one. None removes the rule.
    evidence: tuple[Evidence, ...] = ()
    answers: tuple[str, ...] = ()  # The ids of all the remarks that a rewording is the answer to.
    sources: frozenset[int] = frozenset()

    @property
    def verb(self) -> str:
        return "remove" if self.text is None else "reword"

    @property
    def id(self) -> str:
        rule = self.rule
        return f"P{fingerprint(self.verb, rule.source.path, rule.title, rule.body)[:8]}"

    @property
    def marks(self) -> tuple[str, ...]:
        # Stored refusals know a heading such as `Use <Link>` without its tag.
        short = f"{self.verb}-{fingerprint(key_without_tags(self.rule.title))[:10]}"
        return (*marks_of(self.verb, self.rule), *([short] if "<" in self.rule.title else []))


def marks_of(verb: str, rule: Rule | Section) -> tuple[str, ...]:
    """Hash a rule's heading and its text: a refusal holds while either is the same."""
    keys = heading_key(rule.title), heading_key(rule.body)
    return tuple(f"{verb}-{fingerprint(key)[:10]}" for key in keys if key)


class LeftOut(NamedTuple):
    draft: Draft
    why: str


@dataclass
class Selection:
    rules: list[Draft] = field(default_factory=list)
    prunings: list[Pruning] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    waiting: int = 0  # Ready, but past the limit of one proposal.


@dataclass(frozen=True)
class Verdict:
    status: Literal["refused", "adopted"]
    reason: str


class Known(NamedTuple):
    """Advice that needs no proposal: a rule in force, or with a verdict, one proposed before."""

    text: str
    verdict: Verdict | None = None
    of_organisation: bool = False


# For each text, finds what already gives its advice. If it cannot tell it raises, and then nothing
# is proposed.
SameAdvice = Callable[[Sequence[str], Sequence[Known]], Awaitable[Sequence[Known | None]]]


def in_order(pulls: Iterable[Evidence]) -> list[Evidence]:
    return sorted(pulls, key=lambda each: (each.pull is None, each.repo, each.pull, each.at))
