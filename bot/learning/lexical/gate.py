"""Keeps scraps out of rule files and briefs. Silence is better than a rule nobody can follow."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from bot.evidence.model import PENDING_AT, Remark
from bot.learning import vocabulary
from bot.learning.lexical.features import Reading
from bot.learning.lexical.markup import FOLDED, MAX_BODY
from bot.learning.lexical.terms import COMMON, term, terms, words
from bot.learning.rule_text import main_clause

LEAST_FOOTER_TERMS = 3

_NAME = re.compile(r"`[^`]+`|\w+(?:(?:\.|::|->)\w+)+|\b\w+_\w+")
_FORBIDS = re.compile(r"(?:do not|never|avoid)\b", re.I)
# Each of these opens a part that says where, when, how, instead of what or why.
_DETAIL = re.compile(
    r"\b(?:in|into|on|at|to|for|from|with|within|without|by|through|via|as|under|inside|outside"
    r"|beside|behind|between|before|after|until|when|whenever|where|if|unless|once|only"
    r"|instead of|rather than|over|not|never|because|since|so|must|should|needs?|requires?) ",
    re.I,
)
# Adding one of these says nothing until it is clear for what.
_NEEDS_A_SUBJECT = frozenset(
    terms("tests cases comments docs examples notes checks handling support validation logging")
)
_EVERY = re.compile(r"\b(?:always|every|each|all)\b", re.I)
_FENCED = re.compile(r"^```.*?^```", re.S | re.M)
_ADDRESS = re.compile(r"https?://\S+")


def is_complete(rule: str, shared: Container[str]) -> bool:
    """Could somebody who never saw the thread act on this instruction?

    "Use `Path`." and "Add unit tests." do not say when, or instead of what. `shared` holds the
    terms that recur: a detail that only one pull request gives is about that pull request.
    """
    said = terms(rule)
    if _FORBIDS.match(rule) or _EVERY.search(rule):
        return len(said) > 1 or "`" in rule
    if detail := _DETAIL.search(rule):
        return len(said) > 1 and any(name in shared for name in terms(rule[detail.end() :]))
    verb, _, thing = _NAME.sub("code", rule).lower().partition(" ")
    specific = [name for name in terms(thing) if name not in COMMON]
    if verb == "add":
        return len(specific) > 1 and specific[-1] not in _NEEDS_A_SUBJECT
    if verb in vocabulary.BRINGING | vocabulary.REMOVING or term(verb) in COMMON:
        return False
    # A definite act, on a whole kind of thing or on a well-named one.
    return len(specific) > 1 or bool(specific and re.search(r"[^s]s$", thing))


def is_asked_for(rule: str, voices: Sequence[Reading]) -> bool:
    """Do most of the voices say what the rule says, and name what it names?"""
    said = set(terms(rule))
    # `lib::first` and `lib::second` are different advice, so the last part is what counts.
    names = {
        last for name in _NAME.findall(main_clause(rule)) for last in words(name.strip("`"))[-1:]
    }
    asking = sum(
        len(said & voice.features.keys()) >= min(2, len(said))
        and names <= set(words(voice.remark.body.replace("`", " ")))
        for voice in voices
    )
    return 2 * asking > len(voices)


def without_boilerplate(remarks: Sequence[Remark]) -> list[Remark]:
    """Take out what a tool adds to its remarks: folded text, and lines that it repeats."""
    bodies = [_unfolded(remark.body[:MAX_BODY]) for remark in remarks]
    holders: dict[str, dict[str, str]] = defaultdict(dict)  # A line, then a unit, to the body.
    for remark, body in zip(remarks, bodies, strict=True):
        if "\n" in body:
            first, *others = _FENCED.sub("", body).splitlines() or [""]
            # A person leads with the request; a tool, with a badge.
            for line in others if first[:1].isalnum() else [first, *others]:
                holders[line.strip()][remark.unit] = body
    repeated = {line: [*by.values()] for line, by in holders.items() if len(by) >= PENDING_AT}
    own = {
        body: set(terms(_without(body, repeated))) - COMMON
        for body in set().union(*repeated.values())
    }
    footers = {
        line for line, under in repeated.items() if _is_footer(line, [own[b] for b in under])
    }
    bodies = [_without(body, footers) if footers and "\n" in body else body for body in bodies]
    return [r if r.body == b else replace(r, body=b) for r, b in zip(remarks, bodies, strict=True)]


def _unfolded(body: str) -> str:
    """Drop the prose in `<details>`. A patch that is folded away still asks for its change."""
    if "<" not in body:
        return body
    return FOLDED.sub(lambda folded: "\n".join(["", *_FENCED.findall(folded[0])]), body)


def _is_footer(line: str, above: Sequence[set[str]]) -> bool:
    """Is the line long enough to be advice, under remarks that are about other things?"""
    said = set(terms(_ADDRESS.sub("", line)))
    if len(said) < LEAST_FOOTER_TERMS or 2 * sum(map(bool, above)) <= len(above):
        return False
    shared = Counter(name for own in above for name in own & said)
    return 2 * max(shared.values(), default=0) <= len(above)


def _without(body: str, lines: Container[str]) -> str:
    return "\n".join(line for line in body.splitlines() if line.strip() not in lines)
