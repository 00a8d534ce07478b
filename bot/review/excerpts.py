"""Chooses what a model reads of a change, and against which rules. No I/O."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.base.fingerprints import fingerprint
from bot.base.redaction import REDACTED, redact
from bot.changes.unified import DiffLine, FileDiff
from bot.forge.ignored import git_patterns
from bot.model.batches import batched
from bot.model.client import tokens_in
from bot.rulebook.in_force import as_rule
from bot.rules.block import START
from bot.rules.globs import matches_any
from bot.rules.instructions import Instruction
from bot.rules.layout import classify
from bot.rules.model import Layer, Rule, Scope
from bot.rules.native import is_named_for_us

MAX_LINE = 1000  # Characters. The rest of a longer line is data rather than code.

_NOT_HANDWRITTEN = re.compile(
    r"(?:^|/)(?:vendor|node_modules|third_party|site-packages|__generated__)/"
    r"|(?:\.lock|[-.]lock\.(?:json|yaml)|\bgo\.sum|\.min\.(?:js|css)|\.map|\.snap|\.svg"
    r"|\.pb\.go|_pb2\.pyi?|\.[Dd]esigner\.cs)$"
)
_NOTICE = re.compile(r"(?im)^\W*(?:@generated\b|.*generated\b.*\bdo not (?:edit|modify))")
# A line of a private key, whose first line may be in another excerpt or in none.
_KEY_LINE = re.compile(r"(?m)(?<= )(?=\S*[a-z])(?=\S*[A-Z])[A-Za-z0-9+/]{64,76}$")
_KEY_START = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY")
# What may follow that: one word among quotes and signs, a long run of base64, or a header.
_KEY_BODY = re.compile(r"\W*+[\w+/=]*+(?:\\[rn])*+\W*$|.*[\w+/]{32}|\W*+(?:Proc-Type|DEK-Info):")
_MARKED = re.compile(r"(?m)^(\S+)[ \t].*(?<!\S)linguist-(?:generated|vendored)(?:=true)?(?!\S)")


@dataclass(frozen=True)
class Excerpt:
    """A hunk, or a part of a long one."""

    path: str
    heading: str
    lines: tuple[DiffLine, ...]
    rules: tuple[Rule, ...]
    key: str  # Made without line numbers and surroundings, so that a rebase keeps it.

    @cached_property
    def added(self) -> list[DiffLine]:
        return [line for line in self.lines if line.sign == "+"]

    @cached_property
    def text(self) -> str:
        lines = [f"@@ {self.heading}".rstrip(), *map(_shown, _without_keys(self.lines))]
        # Line by line, or the start of a private key would hide all the code after it.
        return "\n".join(redact(_KEY_LINE.sub(REDACTED, line)) for line in lines)


def surrounding_lines(context_tokens: int) -> int:
    """Say how many unchanged lines a model gets on each side of a change.

    A small context spreads long rules over several calls, and each of those repeats the code.
    """
    return 15 if context_tokens >= 16_000 else 5


def rules_to_read(
    rules: Iterable[Rule], instructions: Iterable[Instruction], layer: Layer
) -> list[Rule]:
    """Join the team's rules and a repository's instructions. Of exact copies, the first stays."""
    found = [rule for rule in rules if not rule.opts_out]
    found += [as_rule(each, layer) for each in instructions if each.body]
    distinct: dict[object, Rule] = {}
    for rule in found:
        distinct.setdefault((rule.body or rule.title, rule.paths), rule)
    return list(distinct.values())


def handwritten(
    files: Iterable[FileDiff], texts: Mapping[str, str], scope: Scope, attributes: str
) -> list[FileDiff]:
    """Leave out generated, vendored and binary files. `attributes` is the `.gitattributes`."""
    marked, kept = git_patterns(_MARKED.findall(attributes)), []
    for file in files:
        path, text = file.path, texts.get(file.path, "")
        is_ours = classify(path, scope) or is_named_for_us(path) or START in text
        is_marked = _NOTICE.search(text[:500]) or any(spec.match_file(path) for spec in marked)
        if not (file.is_binary or is_ours or is_marked or _NOT_HANDWRITTEN.search(path)):
            kept.append(file)
    return kept


def excerpts_of(files: Iterable[FileDiff], rules: Sequence[Rule], tokens: int) -> list[Excerpt]:
    """Cut the hunks that add something into excerpts of at most so many tokens."""
    found = []
    for file in files:
        own = tuple(r for r in rules if not r.paths or matches_any(r.paths, [file.path]))
        subject = fingerprint(file.path, [(rule.id, rule.title, rule.body) for rule in own])
        for hunk in file.hunks if own else ():
            for lines in batched(hunk.lines, lambda line: tokens_in(_shown(line)), tokens, tokens):
                if any(line.sign == "+" and line.text.strip() for line in lines):
                    key = fingerprint(subject, [(s, text) for s, _, text in lines if s != " "])
                    found.append(Excerpt(file.path, hunk.heading, tuple(lines), own, key))
    return found


def _without_keys(lines: Iterable[DiffLine]) -> Iterator[DiffLine]:
    in_key = False
    for line in lines:
        text = line.text[:MAX_LINE]
        is_body = in_key and _KEY_BODY.match(text)
        in_key = bool(is_body or _KEY_START.search(text))
        yield line._replace(text=re.sub(r"[\w+/=]{4,}", REDACTED, text)) if is_body else line


def _shown(line: DiffLine) -> str:
    # No line can pass for one of the prompt's own, since each starts with a number or a sign.
    text = " ".join(line.text[:MAX_LINE].splitlines()) + ("…" if line.text[MAX_LINE:] else "")
    return f"{'' if line.sign == '-' else line.number}{line.sign} {text}"
