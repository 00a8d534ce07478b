"""Works out which literal texts a pattern cannot match without.

It may demand too little, never too much: a construct that it does not know makes it demand nothing.
"""

import re
from collections import deque
from dataclasses import dataclass

MAX_DEPTH = 30

_LEADING_FLAGS = re.compile(r"\(\?[ims]+\)")
_TOKEN = re.compile(
    r"""
      (?P<look> \(\?<?[=!] )
    | (?P<open> \( (?: \?[ims]*(?:-[ims]+)?: | \?> | \?P?<\w+> | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<bar> \| )
    | (?P<optional> (?: [*?] | \{0+(?:,[0-9]*)?\} ) [?+]? )
    | (?P<repeated> (?: \+ | \{[0-9]+(?:,[0-9]*)?\} ) [?+]? )
    | (?P<other> [.^$] | \\[bBAZdDsSwWnrtfv] | \[ \^?+ \]?+ (?: \\. | [^\[\]\\] )*+ \]
               | [^\0-\x7f] )
    | (?P<literal> \\[ -/:-@\[-`{-~] | [^\\\[({] )
    | (?P<unknown> . )
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Either:
    """A text must hold everything that one of these options lists."""

    options: tuple[tuple["bytes | Either", ...], ...]

    def is_met_by(self, folded: bytes) -> bool:
        for option in self.options:
            for need in option:
                if not (need in folded if isinstance(need, bytes) else need.is_met_by(folded)):
                    break
            else:
                return True
        return False

    def clues(self) -> frozenset[bytes]:
        """Literals of which a matching text holds at least one, as long as they can be had."""
        clues: set[bytes] = set()
        for option in self.options:
            choices = [{need} if isinstance(need, bytes) else need.clues() for need in option]
            clues |= max(choices, key=lambda choice: min(map(len, choice)), default={b""})
        return frozenset(clues)


ANYTHING = Either(((),))


class _Unknown(Exception):
    pass


def fold(text: str) -> bytes:
    """The text as literals are compared with it: lower-case ASCII."""
    if not text.isascii():
        # The only other letters that `regex` takes for ASCII ones when it ignores case.
        for letter, twin in zip("\u0130\u0131\u017f\u212a", "iisk", strict=True):
            text = text.replace(letter, twin)
    return text.encode("ascii", "replace").lower()


def required_literals(pattern: str) -> Either:
    flags = _LEADING_FLAGS.match(pattern)
    tokens = deque(_TOKEN.finditer(pattern, flags.end() if flags else 0))
    try:
        return _alternatives(tokens, 0)
    except _Unknown:
        return ANYTHING


def _alternatives(tokens: deque[re.Match[str]], depth: int) -> Either:
    """Reads up to and including the bracket that closes the group."""
    if depth > MAX_DEPTH:
        raise _Unknown
    options = [_sequence(tokens, depth)]
    while tokens and tokens.popleft().lastgroup == "bar":
        options.append(_sequence(tokens, depth))
    return Either(tuple(options))


def _sequence(tokens: deque[re.Match[str]], depth: int) -> tuple[bytes | Either, ...]:
    needs: list[bytes | Either] = []
    run = b""
    while tokens and tokens[0].lastgroup not in ("bar", "close"):
        token = tokens.popleft()
        if token.lastgroup in ("unknown", "optional", "repeated"):
            raise _Unknown
        group = _alternatives(tokens, depth + 1) if token.lastgroup in ("open", "look") else None
        repeat = None
        if tokens and tokens[0].lastgroup in ("optional", "repeated"):
            repeat = tokens.popleft().lastgroup
        if token.lastgroup == "literal" and repeat != "optional":
            run += fold(token[0][-1])
            if repeat is None:
                continue
        needs.append(run)
        run = b""
        if group and token.lastgroup == "open" and repeat != "optional":
            needs.append(group)
    return tuple(need for need in (*needs, run) if need)
