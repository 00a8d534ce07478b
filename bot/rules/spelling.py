"""Which invisible characters on a line are ordinary: parts of emoji, or a script's spelling.

Each exemption takes one character in its proper place, and is withdrawn from a line that uses it
more densely than writing does. That keeps a payload from hiding behind it.
"""

import regex

_FLAGS = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in region)
    for region in ("gbeng", "gbsct", "gbwls")
)
_IN_EMOJI = regex.compile(
    rf"(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f"
    r"|(?<=\p{Extended_Pictographic})[\ufe0e\ufe0f](?![\ufe00-\ufe0f\U000e0100-\U000e01ef])"
    r"|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    r"|(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=\p{Extended_Pictographic})"
)
# Editing around emoji leaves these behind.
_LEFTOVER_SELECTOR = regex.compile(r"(?<!\p{DI})\ufe0f(?!\p{DI})")
_MAX_LEFTOVERS = 3

_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_JOINING_SCRIPTS = (
    "Arabic Hebrew Syriac Nko Mongolian Devanagari Bengali Gurmukhi Gujarati Oriya Tamil Telugu "
    "Kannada Malayalam Sinhala Tibetan Myanmar Khmer"
)
_JOINING = "[" + "".join(rf"\p{{scx={name}}}" for name in _JOINING_SCRIPTS.split()) + "]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_MARK = r"[\u200e\u200f\u061c]"


def _letter(script: str) -> str:
    return rf"(?:(?![\p{{Latin}}\p{{DI}}])(?=[\p{{L}}\p{{M}}]){script})"


# A script's letters, and the invisible characters that belong among them.
_SCRIPTS = [
    (regex.compile(letters), regex.compile(invisible))
    for letters, invisible in [
        (
            _letter(_JOINING),
            rf"(?<={_letter(_JOINING)}|\p{{Arabic}})[\u200c\u200d](?![\u200b-\u200d])"
            rf"|(?<!\p{{DI}})[\u200c\u200d](?={_letter(_JOINING)})",
        ),
        (_letter(_RIGHT_TO_LEFT), rf"(?<!{_MARK}){_MARK}(?!{_MARK})"),
        (_UNSPACED, rf"(?<={_UNSPACED})\u200b(?!\p{{DI}})"),
        # The registered variants of ideographs use only the first 32 of the 240 selectors.
        (r"\p{Han}", r"(?<=\p{Han})[\ufe00-\ufe02\U000e0100-\U000e011f](?!\p{DI})"),
        (r"\p{Mongolian}", r"(?<=[\u1820-\u18aa])[\u180b-\u180f]"),
    ]
]
_ALWAYS_PLAUSIBLE = 4
_LETTERS_PER_INVISIBLE = 3

_RIGHT_TO_LEFT_LETTER = regex.compile(_letter(_RIGHT_TO_LEFT))
_BIDI_CONTROL = regex.compile(r"[\u202a-\u202e\u2066-\u2069]")
_OTHER = r"[^\u202a-\u202e\u2066-\u2069]"
_EMBEDDING, _ISOLATE = rf"[\u202a\u202b]{_OTHER}++\u202c", rf"[\u2066-\u2068]{_OTHER}++\u2069"
# People leave an embedding to end with the line; no tool writes an isolate that way.
_UNNESTED = regex.compile(rf"(?:{_OTHER}++|{_EMBEDDING}|{_ISOLATE})*+(?:[\u202a\u202b]{_OTHER}*+)?")


def ordinary_positions(line: str) -> set[int]:
    positions = {n for match in _IN_EMOJI.finditer(line) for n in range(*match.span())}
    leftovers = {match.start() for match in _LEFTOVER_SELECTOR.finditer(line)} - positions
    if len(leftovers) <= _MAX_LEFTOVERS:
        positions |= leftovers
    for letters, invisible in _SCRIPTS:
        if letters.search(line):
            found = [match.start() for match in invisible.finditer(line)]
            if _plausible(len(found), len(letters.findall(line))):
                positions.update(found)
    return positions | _plain_embeddings(line)


def _plausible(invisible: int, letters: int) -> bool:
    return invisible <= max(_ALWAYS_PLAUSIBLE, letters // _LETTERS_PER_INVISIBLE)


def _plain_embeddings(line: str) -> set[int]:
    """Right-to-left writers set a stretch's direction. Reordering takes overrides or nesting."""
    controls = {control.start() for control in _BIDI_CONTROL.finditer(line)}
    letters = len(_RIGHT_TO_LEFT_LETTER.findall(line)) if controls else 0
    is_plain = letters and _plausible(len(controls), letters) and _UNNESTED.fullmatch(line)
    return controls if is_plain else set()
