"""When two headings are the same or only look it, and the id that a heading gives its rule."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import regex

from bot.rules.layout import set_name
from bot.rules.model import Kind, RuleFile, Scope

MAX_SLUG_LENGTH = 64

# These go before normalising, which would turn the information emoji into the letter i.
_EMOJI = regex.compile(r"[0-9#*]\ufe0f?\u20e3|\p{Extended_Pictographic}")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# Punctuation counts only where it names a language: C++, C#, F#.
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:(?<=[a-z])\+\+|(?<=(?<![a-z])[a-z])#)?")
_TAG = regex.compile(r"</?[A-Za-z][^<>]*>")
_LIKE_A_NUMBER = regex.compile(r"r[0-9]+")
_PLAIN_NAME = regex.compile(r"[a-z0-9]+(?:[-_./][a-z0-9]+)*")


def _words(title: str) -> list[str]:
    text = _INVISIBLE.sub("", _EMOJI.sub(" ", title))
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return _WORD.findall(folded)


def heading_key(title: str) -> str:
    return "".join(_words(title)) or title.strip()


def key_without_tags(title: str) -> str:
    """Give the key of a heading as the forge shows it, which hides words such as `<User>`."""
    return heading_key(_TAG.sub("", title))


def keys_named(titles: Iterable[str], files: Iterable[RuleFile]) -> set[str]:
    """Give the keys of the headings that a setting lists, as written or as the forge shows them."""
    keys = {heading_key(title) for title in titles}
    rules = (rule for file in files for rule in file.document.sections if keys)
    return keys | {r.key for r in rules if "<" in r.title and key_without_tags(r.title) in keys}


def unmatched_headings(titles: Iterable[str], files: Sequence[RuleFile]) -> list[str]:
    """List the headings of a setting that no rule has."""
    rules = [rule for file in files for rule in file.document.sections]
    keys = {r.key for r in rules} | {key_without_tags(r.title) for r in rules if "<" in r.title}
    return [title for title in titles if heading_key(title) not in keys]


def _fingerprint(title: str) -> str:
    return hashlib.sha256(heading_key(title).encode()).hexdigest()[:10]


def slug(kind: Kind, title: str) -> str:
    """Words never hold `_` or `--`, so what we add with them can't be another title's slug."""
    name = "-".join(_words(title)).replace("++", "_plus_plus").replace("#", "_sharp")
    if not name or len(name) > MAX_SLUG_LENGTH:
        name = f"{name[:MAX_SLUG_LENGTH].rstrip('-') or 'heading'}_{_fingerprint(title)}"
    if kind == "decisions":
        return f"decision--{name}"
    return f"rule--{name}" if _LIKE_A_NUMBER.fullmatch(name) else name


def rule_ids(kind: Kind, titles: list[str]) -> list[str]:
    """The ids of one file's rules, in order."""
    seen: Counter[str] = Counter()
    ids = []
    for title in titles:
        name = slug(kind, title)
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return ids


def id_in_file(path: str, scope: Scope, rule_id: str) -> str:
    """In a set, put its name before a rule's id, so that no other file can share or shift it."""
    if (name := set_name(path, scope)) is None:
        return rule_id
    if len(name) > MAX_SLUG_LENGTH or not _PLAIN_NAME.fullmatch(name):
        readable = "-".join(_words(name))[:MAX_SLUG_LENGTH]
        name = f"{readable}--{hashlib.sha256(ascii(name).encode()).hexdigest()[:10]}"
    return f"{name}/{rule_id}"


def imitated(title: str, headings: Iterable[str]) -> str | None:
    """Find the heading that a reader would take this title for, although its letters differ."""
    for heading in headings:
        (key, shapes), (other_key, others) = _shapes(title), _shapes(heading)
        if key != other_key and len(shapes) == len(others) and all(map(_meet, shapes, others)):
            return heading
    return None


def _meet(one: str, other: str) -> bool:
    """Whether one letter passes for the other, or in two scripts both pass for a third."""
    if one[0] in other or other[0] in one:
        return True
    return not set(one).isdisjoint(other) and _script(one[0]) != _script(other[0])


def _script(letter: str) -> str:
    return "LATIN" if letter.isascii() else unicodedata.name(letter, "").partition(" ")[0]


@lru_cache(maxsize=4096)
def _shapes(title: str) -> tuple[str, tuple[str, ...]]:
    """Give a title's key, and for each of its letters all that it can pass for."""
    in_ascii = {"0": "o", "1": "l", "i": "l" if "I" in title else ""}
    key = heading_key(title)
    return key, tuple(c + (in_ascii.get(c, "") if c.isascii() else _twins(c)) for c in key)


def _twins(letter: str) -> str:
    """Look a letter up in Unicode's list of confusable characters, in both its cases."""
    from confusable_homoglyphs.confusables import confusables_data  # Takes a tenth of a second.

    found = (
        twin["c"] for case in (letter, letter.upper()) for twin in confusables_data.get(case, ())
    )
    twins = "".join(twin.casefold() for twin in found if len(twin) == 1)
    return twins + "i" if "l" in twins else twins  # The list files a capital I under l.
