"""Works out which literal texts a pattern cannot match without.

It may demand too little, never too much: a construct that it does not know makes it demand nothing.
Patterns and texts both lose their white space, so `as\\s+any` demands the telling `asany`.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

MAX_DEPTH = 30
MAX_LITERALS = 3000  # Of one pattern.
MAX_SPELLINGS = 256  # Of one stretch of a pattern, as `colou?r` has two.

_LEADING_FLAGS = re.compile(r"\(\?[ims]+\)")
_TOKEN = re.compile(
    r"""
      (?P<look> \(\?<?[=!] )
    | (?P<open> \( (?: \?[ims]*(?:-[ims]+)?: | \?> | \?P?<\w+> | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<bar> \| )
    | (?P<maybe> \? [?+]? )
    | (?P<any_number> (?: \* | \{0+(?:,[0-9]*)?\} ) [?+]? )
    | (?P<repeated> (?: \+ | \{[0-9]+(?:,[0-9]*)?\} ) [?+]? )
    | (?P<blank> [$^] | \\[bBAZsnrtfv] | \[ (?: \\[snrt] | [ ] )+ \] )
    | (?P<few> \[ (?!\^) -? (?: [^\[\]\\-] | \\[][().*] ){1,8} \] )
    | (?P<wild> \. | \\[dDSwW] | \[ \^?+ \]?+ (?: \\. | [^\[\]\\] )*+ \] )
    | (?P<literal> \\[ -/:-@\[-`{-~] | [^\\\[({] )
    | (?P<unknown> . )
    """,
    re.VERBOSE | re.DOTALL,
)
_REPEATS = ("maybe", "any_number", "repeated")
_WHITE_SPACE = bytes(range(33))
_LOWER_CASE = bytes(range(256)).lower()

Spellings = frozenset[bytes]  # A text must hold one of them.
_NOTHING: Spellings = frozenset({b""})
_Tokens = deque[re.Match[str]]


@dataclass(frozen=True)
class Either:
    """A text must hold everything that one of these options lists."""

    options: tuple[tuple["Spellings | Either", ...], ...]

    def is_met_by(self, present: set[bytes]) -> bool:
        return any(all(_is_met(need, present) for need in option) for option in self.options)

    def literals(self) -> Iterator[bytes]:
        for option in self.options:
            for need in option:
                yield from need.literals() if isinstance(need, Either) else need

    def clues(self) -> Spellings:
        """Literals of which a matching text holds at least one, as long as they can be had."""
        clues: set[bytes] = set()
        for option in self.options:
            choices = [need.clues() if isinstance(need, Either) else need for need in option]
            clues |= max(choices, key=lambda choice: min(map(len, choice)), default=_NOTHING)
        return frozenset(clues)


def _is_met(need: Spellings | Either, present: set[bytes]) -> bool:
    return need.is_met_by(present) if isinstance(need, Either) else not need.isdisjoint(present)


class _Part(NamedTuple):
    spellings: Spellings | None  # All that it can match, if that is little.
    needs: Either
    starts: Spellings = _NOTHING  # Each match starts with one of these.
    ends: Spellings = _NOTHING


_WILD = _Part(None, Either(((),)))


class _Unknown(Exception):
    pass


def fold(text: str) -> bytes:
    """The text as literals are compared with it: only its visible ASCII, in lower case."""
    if not text.isascii():
        # The only other letters that `regex` takes for ASCII ones when it ignores case.
        for letter, twin in zip("\u0130\u0131\u017f\u212a", "iisk", strict=True):
            text = text.replace(letter, twin)
    return text.encode("ascii", "ignore").translate(_LOWER_CASE, _WHITE_SPACE)


def required_literals(pattern: str) -> Either:
    flags = _LEADING_FLAGS.match(pattern)
    tokens = deque(_TOKEN.finditer(pattern, flags.end() if flags else 0))
    try:
        needs = _alternatives(tokens, 0).needs
    except _Unknown:
        return _WILD.needs
    return needs if len(list(needs.literals())) <= MAX_LITERALS else _WILD.needs


def _alternatives(tokens: _Tokens, depth: int) -> _Part:
    """Reads up to and including the bracket that closes the group."""
    if depth > MAX_DEPTH:
        raise _Unknown
    parts = [_sequence(tokens, depth)]
    while tokens and tokens.popleft().lastgroup == "bar":
        parts.append(_sequence(tokens, depth))
    needs = Either(tuple(option for part in parts for option in part.needs.options))
    starts = frozenset(start for part in parts for start in part.starts)
    if len(starts) > MAX_SPELLINGS:
        return _Part(None, needs)
    return _Part(starts if all(part.spellings for part in parts) else None, needs, starts)


def _sequence(tokens: _Tokens, depth: int) -> _Part:
    runs: list[Spellings] = []
    groups: list[Either] = []
    run = _NOTHING
    while tokens and tokens[0].lastgroup not in ("bar", "close"):
        part = _repeat(_atom(tokens, depth), tokens)
        if len(run) * len(part.starts) > MAX_SPELLINGS:
            runs.append(run)
            run = _NOTHING
        run = frozenset(before + start for before in run for start in part.starts)
        if part.spellings is None:
            runs.append(run)
            groups.append(part.needs)
            run = part.ends
    return _Part(None if runs else run, Either(((*runs, run, *groups),)), (*runs, run)[0])


def _atom(tokens: _Tokens, depth: int) -> _Part:
    token = tokens.popleft()
    match token.lastgroup:
        case "open":
            return _alternatives(tokens, depth + 1)
        case "look":
            _alternatives(tokens, depth + 1)
            return _spelt(_NOTHING)
        case "blank":
            return _spelt(_NOTHING)
        case "few":
            return _spelt(frozenset(map(fold, token[0][1:-1])))
        case "literal":
            return _spelt(frozenset({fold(token[0][-1])}))
        case "wild":
            return _WILD
    raise _Unknown


def _repeat(part: _Part, tokens: _Tokens) -> _Part:
    repeat = tokens.popleft().lastgroup if tokens and tokens[0].lastgroup in _REPEATS else None
    if repeat is None or part.spellings == _NOTHING:
        return part
    if repeat == "maybe" and part.spellings:
        return _spelt(part.spellings | _NOTHING)
    if repeat == "repeated":
        return _Part(None, part.needs, part.starts, part.spellings or _NOTHING)
    return _WILD


def _spelt(spellings: Spellings) -> _Part:
    return _Part(spellings, Either(((spellings,),)), spellings)
