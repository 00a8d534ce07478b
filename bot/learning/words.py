"""Says whether two sentences are in nearly the same words. It knows nothing of their meaning.

Where the words leave a doubt, the sentences are different: advice must never join its opposite.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, combinations
from typing import NamedTuple

# "Indent with tabs" and "Indent with spaces" differ in one word, so that takes a longer sentence.
SWAP_NEEDS_SHARED = 5
ADDING_NEEDS_SHARED = 4  # Where each sentence adds words at a place of its own.
MAX_TOKENS = 80
NOT = "-"  # Before a keyword that the sentence negates.

_ENDING = re.compile(r"(?<=...)(?:ings?|e[ds]?|(?<!s)s)$")
_LAST_LETTER = re.compile(r"(?<=([^aeiou]))\1$|(?<=..)[iy]$")  # As in "logged" and "retried".


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return _LAST_LETTER.sub("", _ENDING.sub("", word.lower().removesuffix("'s")))


def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


_AUXILIARIES = _listed("are can could did does is may might must shall should was were will")
# Words that any request has. They count for nothing when sentences are compared.
_FILLER = _AUXILIARIES | _listed("""
    a about add adding again agreed all also always an and any as at be been best better by
    consider do done each ensure ever every everywhere for from good great has have here how i i'd
    if in into it its it's just let's like make maybe me need needs nice nit now of on or our
    perhaps please prefer probably rather really remember s see so still suggest sure that the
    their them there these they think this to too try use used uses using want we what when which
    why with would you your
""")
_NEGATIONS = _listed("""
    avoid cannot dont forget instead never no not remove than without
    nicht nie niemals kein keine keinen ohne pas jamais sans nunca não non mai niet geen nooit
    inte ikke не нет никогда 不 别 勿 没 な 않 마세요
""")
# One of these turns a sentence round, so both sentences must have it.
_TURNING = """
    before after above below first last inside outside enable disable allow forbid forbidden
    required optional missing unnecessary redundant delete drop skip stop keep unless except bad
    wrong discouraged public private true false single double absolute relative tabs spaces
"""
_DECISIVE = frozenset(map(_stem, _TURNING.split()))
_CLAUSE_ENDS = _listed(", ; : \uff0c if when but")

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Read a character at a time.
_TOKEN = re.compile(
    rf"`[^`]+`|[^\W{_UNSPACED}]+(?:[.'][^\W{_UNSPACED}]+)*|[{_UNSPACED}]|[=!]==?|[,;:\uff0c]"
)
# Addresses, mentions, commits and emoji; then courtesies, and openings such as "Same here".
_NO_WORDS = re.compile(
    r"https?://\S+|(?<![\w`])@[\w-]+|\[redacted\]|\b(?=\d*[a-f])[0-9a-f]{7,}\b|(?<!\S):\w+:"
    r"|\b(?:thanks?|lgtm|looks? good|sorry)\b[^,;:-]*"
    r"|^(?:nice|great|good|awesome|same)(?: \w+){,2}(?![ ]?\w)",
    re.I,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\.[a-z]\.) +|(?<=\u3002)|\n+")


class Sentence(NamedTuple):
    text: str
    keywords: tuple[str, ...]
    order: tuple[str, ...]  # All of its words, each once.
    names: dict[str, str]  # The keywords that are code, numbers or proper names, as spelled.
    decisive: frozenset[str]
    gives_reason: bool  # Which is not compared.


def sentences(text: str) -> Iterator[Sentence]:
    """Yield the sentences that have any keyword."""
    text = unicodedata.normalize("NFC", text).replace("\u2019", "'")
    for part in _SENTENCE_END.split(text):
        if (sentence := _read(part.strip())).keywords:
            yield sentence


def _read(text: str) -> Sentence:
    """Read a sentence, up to the reason that it gives."""
    keywords: list[str] = []
    order, names, decisive = list[str](), {}, set()
    is_negated, awaits_keyword, subject_start = False, False, 0
    tokens = _TOKEN.findall(_NO_WORDS.sub("", text))[:MAX_TOKENS]
    words = ["", *map(str.lower, tokens), ";", ""]
    for place, token in enumerate([*tokens, ";"]):
        before, word, after = words[place : place + 3]
        # A bare "so" may bring the advice itself: "This is slow, so add an index."
        explains = before == "," and (word == "since" or (word, after) == ("so", "that"))
        is_reason = explains or word in ("because", "otherwise")
        if is_reason or word in _CLAUSE_ENDS:
            if awaits_keyword:  # A negation that ends its clause is about what came before.
                decisive.add(NOT)
            if is_reason and len(keywords) > 1:
                break
            is_negated, awaits_keyword, subject_start = False, False, len(keywords)
        elif word in _NEGATIONS or word.endswith("n't"):
            is_negated, awaits_keyword = not is_negated, word != "instead"
            # "Tokens should not be logged" is about the same words as "Don't log tokens".
            if after == "be" or {before, word} & {"is", "are", "isn't", "aren't"}:
                keywords[subject_start:] = [NOT + k.lstrip(NOT) for k in keywords[subject_start:]]
            order.append(NOT)
        elif word in _FILLER:
            order.append(word)
            subject_start = subject_start if word in _AUXILIARIES else len(keywords)
        else:
            spelled = token.strip("`").removesuffix("()")
            is_word = spelled.replace("'", "").isalpha()
            stem = _stem(spelled) if is_word else spelled
            if not is_word or token[0] == "`" or (order and token != word):
                names[stem] = spelled
            decisive |= {stem} & _DECISIVE
            order.append(stem)
            keywords.append(NOT + stem if is_negated else stem)
            awaits_keyword = False
    distinct = tuple(dict.fromkeys(keywords)), tuple(dict.fromkeys(order))
    return Sentence(text, *distinct, names, frozenset(decisive), is_reason)


def nearly_same(one: Sentence, other: Sentence) -> bool:
    """Do they share half of their keywords (two of four are too few), and not differ?"""
    shared = len(set(one.keywords).intersection(other.keywords))
    longer = max(len(one.keywords), len(other.keywords))
    return (longer <= 2 * shared if shared > 2 else longer < 2 * shared) and not differ(one, other)


def differ(one: Sentence, other: Sentence) -> bool:
    """Could they ask for different things? Words that only one of them adds are a detail."""
    shared = set(one.keywords).intersection(other.keywords)
    mine, theirs = _added(one, shared), _added(other, shared)
    is_respelled = any(other.names.get(stem, name) != name for stem, name in one.names.items())
    if one.decisive != other.decisive or mine.keys() & theirs.keys() or is_respelled:
        return True
    if mine and theirs:
        is_swap = not set(mine.values()).isdisjoint(theirs.values())
        needed = SWAP_NEEDS_SHARED if is_swap else ADDING_NEEDS_SHARED
        swaps_a_name = mine.keys() & one.names.keys() or theirs.keys() & other.names.keys()
        # As in "safe" and "unsafe", or "ascending" and "descending".
        swaps_a_prefix = {word[-3:] for word in mine} & {word[-3:] for word in theirs}
        if len(shared) < needed or swaps_a_name or swaps_a_prefix:
            return True
    return _trade_places(one, other, shared)


def _added(sentence: Sentence, shared: set[str]) -> dict[str, int]:
    """Map each of its other keywords to the number of shared ones before it."""
    before = accumulate(keyword in shared for keyword in sentence.keywords)
    pairs = zip(sentence.keywords, before, strict=True)
    return {keyword.removeprefix(NOT): place for keyword, place in pairs if keyword not in shared}


def _trade_places(one: Sentence, other: Sentence, keywords: set[str]) -> bool:
    """Do two keywords change sides round a third word, as in "A over B" and "B over A"?"""
    place = {word: index for index, word in enumerate(other.order)}
    common = [word for word in one.order if word in place]
    places = [place[word] for word in common]
    if places == sorted(places):
        return False
    ends = [index for index, word in enumerate(common) if {word, NOT + word} & keywords]
    return any(
        places[first] > between > places[last]
        for first, last in combinations(ends, 2)
        for between in places[first + 1 : last]
    )


def repeats(known: str, text: str) -> bool:
    """Does a sentence of `known` hold the first sentence of `text`, or nearly so?"""
    advice = next(sentences(text), None)
    if advice is None:
        return bool(text.strip()) and known.strip() == text.strip()
    wanted = set(advice.keywords)
    return any(
        nearly_same(said, advice)
        or (len(wanted) > 2 and wanted.issubset(said.keywords) and not differ(said, advice))
        for said in _known_sentences(known)
    )


@lru_cache(maxsize=2000)
def _known_sentences(text: str) -> tuple[Sentence, ...]:
    return tuple(sentences(text))
