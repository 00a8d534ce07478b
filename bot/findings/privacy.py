"""Takes rules that an audience may not read out of a record. No I/O."""

import re
from collections.abc import Collection

from bot.findings.model import Finding, GivenRule, Record

WITHHELD = "[…]"


def cited_repositories(record: Record) -> set[int]:
    quoted = {quote.repo_id for finding in record.findings for quote in finding.quotes}
    return quoted | {rule.repo_id for rule in _rules(record)}


def for_audience(record: Record, readable: Collection[int]) -> Record:
    """The record as if its reviews had been given only the rules of these repositories."""
    if cited_repositories(record).issubset(readable):
        return record
    hidden = {rule for rule in _rules(record) if rule.repo_id not in readable}
    # A heading of one word, such as Tests, is too common to be cut from every finding.
    shown = {name.casefold() for rule in _rules(record) - hidden for name in (rule.id, rule.title)}
    names = {name for rule in hidden for name in (rule.id, rule.title)}
    phrases = [n for n in names if re.search(r"\w\W+\w", n) and n.casefold() not in shown]
    pattern = _any_of(phrases, re.IGNORECASE)

    def censor(finding: Finding) -> Finding:
        text, rule = finding.text, finding.rule
        quotes = [quote.text for quote in finding.quotes if quote.repo_id not in readable]
        for quote in sorted(quotes, key=len, reverse=True):
            text = text.replace(quote, WITHHELD)
        text = pattern.sub(WITHHELD, text)
        if rule and rule in hidden:
            text, rule = _any_of([rule.title]).sub(WITHHELD, text), None
        return finding.model_copy(update={"text": text, "rule": rule, "quotes": ()})

    reviews = (
        review.model_copy(update={"rules": tuple(r for r in review.rules if r not in hidden)})
        for review in record.reviews
    )
    return record.model_copy(
        update={"findings": tuple(map(censor, record.findings)), "reviews": tuple(reviews)}
    )


def _rules(record: Record) -> set[GivenRule]:
    given = {rule for review in record.reviews for rule in review.rules}
    return given | {finding.rule for finding in record.findings if finding.rule}


def _any_of(names: list[str], flags: int = 0) -> re.Pattern[str]:
    longest_first = sorted(filter(None, names), key=lambda name: (-len(name), name))
    choices = "|".join(map(re.escape, longest_first)) or "(?!)"
    return re.compile(rf"(?<!\w)(?:{choices})(?!\w)", flags)
