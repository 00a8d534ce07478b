"""Rules out most patterns in one pass over a text, which is far cheaper than searching for each.

The pass is RE2's, which lacks lookaround and has its own idea of a letter. So each pattern is
loosened to match at least what it did: conditions are dropped, and each set of characters is spelt
out as `regex` sees it, for a text in which all but ASCII has become `?`.
"""

import re
import time
from collections.abc import Sequence
from functools import lru_cache

import re2
import regex

from bot.rules.trigger_pattern import compile_pattern

ANYTHING = ""

_TOKEN = re.compile(
    r"""
      (?P<flags> ^\(\?[ims]+\) )
    | (?P<look> \(\?<?[=!] )
    | (?P<open> \( (?: \?[ims]*: | \?> | \?P?<\w+> | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<bar> \| )
    | (?P<repeat> (?: [?*+] | \{ [0-9]+ (?:,[0-9]*)? \} ) [?+]? )
    | (?P<start> \^ | \\A )
    | (?P<end> \$ | \\Z )
    | (?P<boundary> \\[bB] )
    | (?P<character>
          \\ (?: [ -/:-@\[-`{-~dDsSwWfnrtv] | x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} )
        | \[ \^?+ \]?+ (?: \\. | \[ (?! :[^\]]*:\] ) | [^\[\]\\] )*+ \]
        | [^\\\[({]
      )
    | (?P<unknown> . )
    """,
    re.VERBOSE | re.DOTALL,
)
_FIXED = {"flags": "", "bar": "|", "start": "(?m:^)", "end": "(?m:$)", "boundary": "(?:)"}
_DOT_TAKES_LINE_ENDS = re.compile(r"\(\?[im]*s")
# Not i, k and s: other letters pass for these when case is ignored.
_ONLY_ASCII = re.compile(r"\\[^0-9A-Za-z]|(?![.iksIKS])[\x00-\x7f]")
_ASCII = "".join(map(chr, range(128)))

# A pass has no time limit, and at worst takes time in proportion to the patterns' length.
MAX_CHARACTERS = 30_000  # The patterns past it are always searched for.
SLOW_SECONDS = 0.05  # Of CPU time. After one such pass, all are.


def loosen_pattern(pattern: str) -> str:
    """`ANYTHING` if it holds a construct that is not known here."""
    flags = "(?s)" if _DOT_TAKES_LINE_ENDS.search(pattern) else ""
    parts, closings = [], []
    for token in _TOKEN.finditer(pattern):
        match token.lastgroup:
            case "open":
                parts.append("(?:")
                closings.append(")")
            case "look":
                parts.append("(?:(?:")
                closings.append("){0})")
            case "close":
                parts.append(closings.pop())
            case "repeat":
                parts.append(_repeat(token[0]))
            case "character":
                parts.append(_spelt_out(token[0], flags))
            case kind if kind in _FIXED:
                parts.append(_FIXED[kind])
            case _:
                return ANYTHING
    return "".join(parts)


def _repeat(repeat: str) -> str:
    """Without counts, which multiply RE2's states."""
    if not repeat.startswith("{"):
        return repeat[0]
    return "*" if re.match(r"\{0+[,}]", repeat) else "+"


@lru_cache(4096)
def _spelt_out(character: str, flags: str) -> str:
    try:
        members = compile_pattern(flags + character).findall(_ASCII)
    except regex.error:
        members = list(_ASCII)
    others = "" if _ONLY_ASCII.fullmatch(character) else "?"
    return "[" + "".join(f"\\x{ord(member):02x}" for member in members) + others + "]"


class Prefilter:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._everything = range(len(patterns))
        options = re2.Options()
        options.log_errors = False
        self._set: re2.Set | None = re2.Set.SearchSet(options)
        length = 0
        for pattern in patterns:
            length += len(pattern)
            try:
                self._set.Add(loosen_pattern(pattern) if length <= MAX_CHARACTERS else ANYTHING)
            except re2.error:
                self._set.Add(ANYTHING)
        try:
            self._set.Compile()
        except re2.error:
            self._set = None

    def candidates(self, text: str) -> list[int]:
        """The positions, in order, of the patterns that may match. No other does."""
        if self._set is None:
            return list(self._everything)
        started = time.thread_time()
        positions = self._set.Match(text.encode("ascii", "replace"))
        if time.thread_time() - started > SLOW_SECONDS:
            self._set = None
        return sorted(positions or ())
