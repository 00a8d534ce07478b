"""Finds the passages of a finding that repeat private rules word for word. No I/O."""

import re
from collections.abc import Iterable, Iterator, Sequence

from bot.rules.model import RuleFile

RUN = 4  # So many words in a row are a quote. A shorter sentence is one if it is there whole.
TELLING_LETTERS = 6  # A sentence of one shorter word, such as "Yes.", gives nothing away.

# Chinese, Japanese and Thai put no spaces between words, so there each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[\u3002\n]")

Phrase = tuple[str, ...]


def quoted_passages(
    texts: Sequence[str], private: Iterable[RuleFile], readable: Iterable[RuleFile]
) -> list[list[str]]:
    """For each text, list what it repeats of the private files and not of the readable ones.

    Letter case, punctuation, Markdown and line breaks make no difference.
    """
    said = {phrase for text in texts for phrase, _, _ in _runs(text, range(1, RUN + 1))}
    secret = said.intersection(_phrases(private))
    secret.difference_update(_phrases(readable))
    return [_passages(text, secret) for text in texts]


def _phrases(files: Iterable[RuleFile]) -> Iterator[Phrase]:
    for file in files:
        document = file.document
        texts = [rule.body for rule in document.sections]
        texts += [document.preamble, document.trigger.content if document.trigger else ""]
        # A heading or a path of one word, such as Tests, is too common to cut from every finding.
        labels = [label for rule in document.sections for label in (rule.title, *rule.paths)]
        for text in texts + [label for label in labels if len(_words(label)) > 1]:
            words = _words(text)
            yield from zip(*(words[start:] for start in range(RUN)), strict=False)
            for sentence in map(_words, _SENTENCE_END.split(text)):
                if len(sentence) > 1 or len("".join(sentence)) >= TELLING_LETTERS:
                    yield sentence


def _words(text: str) -> Phrase:
    return tuple(word.casefold() for word in _WORD.findall(text))


def _runs(text: str, lengths: range) -> Iterator[tuple[Phrase, int, int]]:
    """Yield each run of words, with where it starts and ends."""
    found, words = list(_WORD.finditer(text)), _words(text)
    for first in range(len(words)):
        for end in (first + length for length in lengths if first + length <= len(words)):
            yield words[first:end], found[first].start(), found[end - 1].end()


def _passages(text: str, secret: set[Phrase]) -> list[str]:
    spans: list[tuple[int, int]] = []
    for phrase, start, end in _runs(text, range(1, RUN + 1)):
        if phrase not in secret:
            continue
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return [text[start:end] for start, end in spans]
