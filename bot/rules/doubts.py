"""What is valid in `.rules` and yet cannot do what its author meant."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from bot.rules.config import OrgConfig
from bot.rules.globs import matches
from bot.rules.headings import heading_key, keys_named, unmatched_headings
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.model import Problem, RuleFile
from bot.rules.selectors import Identity, names_any
from bot.rules.text import quoted

MAX_IN_A_LIST = 20


class Doubt(NamedTuple):
    path: str
    problem: Problem


def doubts_in(files: Sequence[RuleFile], config: OrgConfig) -> Iterator[Doubt]:
    """Find the settings that name no rule, and locks that a topic undoes."""
    locked = keys_named(config.locked, files)
    for file in files:
        by_topic = file.document.selector and file.document.selector.topics
        for rule in file.document.sections:
            if by_topic and rule.key in locked:
                message = (
                    f"{quoted(rule.title)} is locked, but a repository can drop the topic that "
                    "gives it this set; choose the repositories with repos: instead"
                )
                yield _doubt(file.path, "locked-by-topic", message, rule.line)
    # The heading may well be in an invalid file.
    is_whole = not any(file.is_team and file.document.error for file in files)
    for title in unmatched_headings(config.locked if is_whole else (), files):
        message = f"{quoted(title)} is locked, but no rule has that heading"
        yield _doubt(SETTINGS_FILE, "unmatched-lock", message)
    tables = (config, *config.repos.values())
    disabled = dict.fromkeys(title for table in tables for title in table.disabled_rules)
    idle = set(unmatched_headings(disabled, files))
    for title in disabled:
        if title in idle or heading_key(title) in locked:
            message = f"disabled_rules has {quoted(title)}, but no unlocked rule has that heading"
            yield _doubt(SETTINGS_FILE, "idle-disable", message)


def idle_selectors(
    files: Sequence[RuleFile],
    config: OrgConfig,
    repos: Sequence[Identity],
    noun: str = "repository",
) -> Iterator[Doubt]:
    """Find the names, patterns and topics that match none of `repos`."""
    names = {repo.name.lower() for repo in repos}
    topics = {topic.lower() for repo in repos for topic in repo.topics}
    lists = [(SETTINGS_FILE, "repos", tuple(config.repos), names | {RULES_REPO})]
    for file in files:
        if (chosen := file.document.selector) and not file.document.error:
            lists.append((file.path, "repos", chosen.repos, names))
            lists.append((file.path, "topics", chosen.topics, topics))
            lists.append((file.path, "except", chosen.excluded, names))
    for path, key, patterns, known in lists:
        idle = (p for p in patterns if p.lower() not in known and not names_any((p,), known))
        for pattern in islice(idle, MAX_IN_A_LIST):
            yield _doubt(path, "idle-selector", f"{key}: {quoted(pattern)} matches no {noun}")


def _doubt(path: str, code: str, message: str, line: int | None = None) -> Doubt:
    return Doubt(path, Problem(code=code, line=line, message=message))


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
