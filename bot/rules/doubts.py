"""What is valid in `.rules` and yet cannot do what its author meant."""

from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from bot.rules.config import OrgConfig
from bot.rules.globs import matches
from bot.rules.headings import heading_key, keys_named, unmatched_headings
from bot.rules.layout import SETTINGS_FILE
from bot.rules.merge import locks_by_topic
from bot.rules.model import Problem, RuleFile
from bot.rules.selectors import Identity, names_any, selects
from bot.rules.text import quoted

MAX_DOUBTS_A_FILE = 20


class Doubt(NamedTuple):
    path: str
    problem: Problem


def doubts_in(files: Sequence[RuleFile], config: OrgConfig) -> Iterator[Doubt]:
    """Find what the files alone show: locks that a topic undoes, and idle `disabled_rules`."""
    locked = keys_named(config.locked, files)
    for file in files:
        yield from (Doubt(file.path, problem) for problem in locks_by_topic(file.document, locked))
    tables = (config, *config.repos.values())
    disabled = dict.fromkeys(title for table in tables for title in table.disabled_rules)
    idle = set(unmatched_headings(disabled, files))
    for title in disabled:
        if title in idle:
            message = f"disabled_rules has {quoted(title)}, but no rule has that heading"
            yield Doubt(SETTINGS_FILE, Problem(code="idle-disable", line=None, message=message))
        elif heading_key(title) in locked:
            message = f"disabled_rules has {quoted(title)}, which is locked and so stays in force"
            yield Doubt(SETTINGS_FILE, Problem(code="locked-disable", line=None, message=message))


def idle_selectors(
    files: Sequence[RuleFile],
    config: OrgConfig,
    repos: Sequence[Identity],
    suggestible: Sequence[Identity],
    noun: str = "repository",
) -> Iterator[Doubt]:
    """Find the names, patterns and topics that match none of `repos`.

    A "did you mean" comes only from `suggestible`, the repositories that the reader may know of.
    """
    names, topics = _names(repos), _topics(repos)
    near_names, near_topics = _names(suggestible), _topics(suggestible)
    for file in files:
        if (selector := file.document.selector) is None or file.document.error:
            continue
        idle = [
            _idle(f"{key}: {quoted(pattern)}", pattern, near, selector.lines.get(key), noun)
            for key, patterns, known, near in (
                ("repos", selector.repos, names, near_names),
                ("topics", selector.topics, topics, near_topics),
                ("except", selector.excluded, names, near_names),
            )
            for pattern in _unmatched(patterns, known)
        ]
        if selector.excluded and not idle and not any(selects(selector, r) for r in repos):
            message = f"except: takes out every {noun} that this set would be for"
            line = selector.lines.get("except")
            idle = [Problem(code="idle-selector", line=line, message=message)]
        yield from (Doubt(file.path, problem) for problem in idle)
    for key in _unmatched(tuple(config.repos), names | {".rules"}):
        yield Doubt(SETTINGS_FILE, _idle(f"[repos.{quoted(key)}]", key, near_names, None, noun))


def pattern_hint(pattern: str, paths: Sequence[str] | None) -> str | None:
    """Suggest what a pattern that matches no file was meant to be.

    `paths` are the repository's files. Without them, only the commonest slip is named.
    """
    if paths is None:
        if pattern.startswith("*.") and "/" not in pattern:
            meant = quoted(f"**/{pattern}")
            return f"{quoted(pattern)} matches only at the root; for any folder, write {meant}"
        return None
    piece = max(pattern.replace("*", "/").split("/"), key=len)
    likely = [path for path in paths if piece in path]
    if any(matches(pattern, path) for path in likely):
        return None
    folder, _, name = pattern.rpartition("/")
    for meant, cause in (
        (f"**/{pattern}", "patterns start at the root"),
        (f"{pattern}/**", "it names a folder"),
        (f"{folder}/**/{name}", "* stays within one folder"),
    ):
        if any(matches(meant, path) for path in likely):
            return f"{quoted(pattern)} matches no file, as {cause}; write {quoted(meant)}"
    return None


def _names(repos: Sequence[Identity]) -> set[str]:
    return {repo.name.lower() for repo in repos}


def _topics(repos: Sequence[Identity]) -> set[str]:
    return {topic.lower() for repo in repos for topic in repo.topics}


def _unmatched(patterns: tuple[str, ...], known: Collection[str]) -> list[str]:
    idle = [p for p in patterns if not (names_any((p,), known) if "*" in p else p.lower() in known)]
    return idle[:MAX_DOUBTS_A_FILE]


def _idle(
    subject: str, pattern: str, known: Collection[str], line: int | None, noun: str
) -> Problem:
    # Comparing is slow, so among thousands of names only those that begin or end alike are tried.
    word = pattern.lower()[:100]
    alike = [name for name in known if name[:2] == word[:2] or name[-2:] == word[-2:]]
    close = get_close_matches(word, sorted(alike)[:500], 1, 0.75)
    message = f"{subject} matches no {noun}" + (f"; did you mean {close[0]}?" if close else "")
    return Problem(code="idle-selector", line=line, message=message)
