"""Says whether two sentences are in nearly the same words. It knows nothing of their meaning.

Where the words leave a doubt, the sentences are different: advice must never join its opposite.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

SHARED_AT = 0.6  # Of the longer sentence's keywords.
# "Indent with tabs" and "Indent with spaces" differ in one word, so that takes a longer sentence.
SWAP_NEEDS_SHARED = 5
MAX_KEYWORDS = 40
NOT = "-"  # Before a keyword that the sentence negates.


def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Words that any request or reply has. They count for nothing when sentences are compared.
_FILLER = _listed("""
    a add again agreed all also always an and any are as at be by can could do does done for from
    has have here i in is it its it's just let's maybe me must need needs nit of on or our please
    rather s same should so that the their them there these they think this to too use used using
    we what why will with would you your
""")
_NEGATIONS = _listed("""
    avoid cannot dont forget instead never no not remove than without
    nicht nie niemals kein keine keinen ohne pas jamais sans nunca não non mai niet geen nooit
    inte ikke не нет никогда 不 别 勿 没 な 않 마세요
""")
# One of these turns a sentence round, so both sentences must have it.
_DECISIVE = _listed("""
    before after above below first last inside outside enable disable allow allowed forbid
    forbidden required optional missing unnecessary redundant delete drop skip stop keep
    include exclude increase decrease public private true false tabs spaces
""")
_COURTESY = re.compile(r"\b(?:thanks?|lgtm|looks? good|nice|great|awesome|sorry)\b", re.I)

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Read a character at a time.
_TOKEN = re.compile(
    rf"`[^`]+`|[^\W{_UNSPACED}]+(?:[.'][^\W{_UNSPACED}]+)*|[{_UNSPACED}]|[=!]==?|[,;:\uff0c]"
)
_NO_WORDS = re.compile(r"https?://\S+|(?<![\w`])@[\w-]+|\[redacted\]|(?<!\S):\w+:")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\.[a-z]\.) +|(?<=\u3002)|\n+")
_ENDING = re.compile(r"(?<=...)(?:ing|e[ds]?|(?<!s)s)$")


@dataclass(frozen=True)
class Sentence:
    text: str
    keywords: tuple[str, ...]
    order: tuple[str, ...]  # All of its words, each once.
    names: frozenset[str]  # The keywords that are code, numbers or proper names.
    decisive: frozenset[str]


def sentences(text: str) -> Iterator[Sentence]:
    """Yield the sentences that have any keyword."""
    text = unicodedata.normalize("NFC", text).replace("\u2019", "'")
    for part in _SENTENCE_END.split(text):
        if (sentence := _read(part.strip())).keywords:
            yield sentence


def is_courtesy(sentence: Sentence) -> bool:
    return bool(_COURTESY.search(sentence.text))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word.removesuffix("'s").replace("ies", "y"))


def _read(text: str) -> Sentence:
    keywords: list[str] = []
    order, names, decisive = [], set(), set()
    is_negated, awaits_keyword = False, False
    for token in [*_TOKEN.findall(_NO_WORDS.sub("", text))[: 3 * MAX_KEYWORDS], ";"]:
        word = token.lower()
        if word in ",;:\uff0c":
            if awaits_keyword:  # A negation that ends its clause is about what came before.
                decisive.add(NOT)
            is_negated = awaits_keyword = False
        elif word in _NEGATIONS or word.endswith("n't"):
            is_negated, awaits_keyword = not is_negated, word != "instead"
        elif word in _FILLER:
            order.append(word)
        else:
            is_code = token[0] == "`" or not token.replace("'", "").isalpha()
            stem = token.strip("`") if is_code else _stem(word)
            if is_code or (order and token != word):
                names.add(stem)
            if word in _DECISIVE:
                decisive.add(word)
            order.append(stem)
            keywords.append(NOT + stem if is_negated else stem)
            awaits_keyword = False
    distinct = tuple(dict.fromkeys(keywords))[:MAX_KEYWORDS]
    return Sentence(
        text, distinct, tuple(dict.fromkeys(order)), frozenset(names), frozenset(decisive)
    )


def nearly_same(one: Sentence, other: Sentence) -> bool:
    shared = len(set(one.keywords).intersection(other.keywords))
    is_close = shared >= SHARED_AT * max(len(one.keywords), len(other.keywords))
    return is_close and not may_differ(one, other)


def may_differ(one: Sentence, other: Sentence) -> bool:
    """Could they ask for different things? Words that only add a detail do not make them."""
    shared = set(one.keywords).intersection(other.keywords)
    mine, theirs = (
        {k.removeprefix(NOT) for k in s.keywords if k not in shared} for s in (one, other)
    )
    if one.decisive != other.decisive or mine & theirs:
        return True
    if mine and theirs:
        swaps_a_name = mine & one.names or theirs & other.names
        has_prefix = any(a.endswith(b) or b.endswith(a) for a in mine for b in theirs)  # "Unsafe".
        if len(shared) < SWAP_NEEDS_SHARED or swaps_a_name or has_prefix:
            return True
    return _trade_places(one, other, shared)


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
        or (len(wanted) > 2 and wanted.issubset(said.keywords) and not may_differ(said, advice))
        for said in _known_sentences(known)
    )


@lru_cache(maxsize=2000)
def _known_sentences(text: str) -> tuple[Sentence, ...]:
    return tuple(sentences(text))
