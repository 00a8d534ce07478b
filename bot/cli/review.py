"""`rulekeeper review`: the review of a pull request, on a developer's machine or in CI."""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from bot.base.decoding import to_text, whole_characters
from bot.base.errors import Failure, WrongUse
from bot.base.settings import PREFIX, ClientSettings, ModelSettings
from bot.base.wording import count
from bot.changes.checking import Breach, as_new_file, check_diff
from bot.changes.clone import BATCH_MEGABYTES, opened
from bot.changes.diff import link_targets
from bot.changes.git import Git
from bot.changes.unified import FileDiff, parse_diff
from bot.cli.checkout import checkout_layers, checkout_root
from bot.cli.running import ask_bot, run, say
from bot.forge.tree import DiskTree, Tree
from bot.model.answers import AnswerCache
from bot.model.client import ModelClient
from bot.review.api import DiffFinding, InheritedRules
from bot.review.by_model import attributes_in
from bot.review.excerpts import handwritten, rules_to_read, surrounding_lines
from bot.review.reading import folded, read_change, together
from bot.rulebook.instructions import find_instructions
from bot.rulebook.layers import config_at
from bot.rules.layout import RULES_REPO
from bot.rules.merge import merge
from bot.rules.model import Layer, Rule

# So that the diff is the same whatever git's settings and the checkout's attributes say.
_DIFF = (
    *("-c", "diff.interHunkContext=0", "diff", "--text", "--no-color", "--no-ext-diff"),
    *("--no-textconv", "--find-renames", "--diff-algorithm=myers", "--submodule=short"),
    *("--src-prefix=a/", "--dst-prefix=b/"),
)


class _Change(NamedTuple):
    files: list[FileDiff]
    texts: dict[str, str]


def review(
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Review all since the branch left REF, by REF's rules."),
    ] = None,
    diff: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="Review this unified diff; - is standard input."),
    ] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Review only what is staged.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one finding a line.")] = False,
) -> None:
    """Review this checkout's uncommitted changes against its rules.

    With RULEKEEPER_PUBLIC_URL, the organisation's rules count too. With RULEKEEPER_MODEL_URL, the
    changed code is sent to that model. Exits with 1 on a finding, or else with 2 if it could not
    review everything.
    """
    if diff and (base or staged):
        raise typer.BadParameter("it cannot go with --base or --staged", param_hint="--diff")
    if base and ".." in base:  # Git would take the range's last commit, and find no change.
        raise typer.BadParameter("name one commit, such as origin/main", param_hint="--base")
    gaps: list[str] = []
    found = run(_review(base, diff.read() if diff else None, staged, gaps))
    found = found if as_json else [*folded(found)]
    for finding in map(DiffFinding.of, found):
        if as_json:
            typer.echo(finding.model_dump_json(ensure_ascii=True))
        else:
            say(f"{finding}\n")
    for gap in gaps:
        say(gap, error=True)
    ending = ", but not everything was reviewed." if gaps else "."
    say(f"{count(len(found), 'finding') if found else 'No findings'}{ending}", error=True)
    raise typer.Exit(1 if found else 2 if gaps else 0)


async def _review(
    base: str | None, diff: bytes | None, staged: bool, gaps: list[str]
) -> list[Breach]:
    root = checkout_root().absolute()
    if diff is not None:
        change = _Change(parse_diff(to_text(diff)), {})
        return await _against(DiskTree(root), root, change, gaps)
    if base is None:
        has_commits = _git(root, "rev-list", "--ignore-missing", "-1", "HEAD", "--")
        since = "HEAD" if has_commits else _word(root, "hash-object", "-t", "tree", os.devnull)
        return await _against(DiskTree(root), root, await _changed(root, since, staged), gaps)
    commit = _word(root, "rev-list", "-1", "--end-of-options", base, "--")
    change = await _changed(root, _word(root, "merge-base", commit, "HEAD"), staged)
    folder = Path(_word(root, "rev-parse", "--absolute-git-dir"))
    async with opened(Git(folder, BATCH_MEGABYTES)) as clone:
        return await _against(clone.tree(commit), root, change, gaps)


async def _against(tree: Tree, root: Path, change: _Change, gaps: list[str]) -> list[Breach]:
    """Review the change against the tree's rules. What is left unreviewed is added to `gaps`."""
    layers, inherited = await checkout_layers(tree, root), await _inherited(root, gaps)
    # Any repository can have a RULES.md at its root, but `.rules` inherits nothing.
    layer = next(each for each in layers if each.scope == "repo" or not inherited.layer)
    gaps += [f"{f.path} is invalid: {f.document.error}" for f in layer.files if f.document.error]
    for path in inherited.layer.with_unread_checks if inherited.layer else ():
        gaps.append(f"The checks in {path} of .rules cannot run, since that file is invalid.")
    rules = merge(layer, inherited.layer or "not_found", inherited.locked).rules
    checked, unread = check_diff(rules, layer.scope, *change)
    gaps += [f"{path} was not checked: make the diff with `git diff --text`." for path in unread]
    if not _has_model():
        checks = count(sum(len(rule.checks) for rule in rules), "check")
        say(f"Ran {checks}. Rules without a check need a model: set {PREFIX}MODEL_URL.", error=True)
        return together(checked, ())
    may_send = inherited.model
    if layer.scope == "org":
        may_send = (await config_at(tree)).config.for_repo(RULES_REPO).model
    if not may_send and any(rule.scope == "org" for rule in rules):
        say("The shared rules go to no model: .rules lacks `model = true`.", error=True)
        rules = tuple(rule for rule in rules if rule.scope == "repo")
    return together(checked, await _by_model(tree, layer, rules, change, gaps))


async def _by_model(
    tree: Tree, layer: Layer, rules: Sequence[Rule], change: _Change, gaps: list[str]
) -> list[Breach]:
    instructions = await find_instructions(tree)
    gaps += [f"Not read: {each}" for each in instructions.unread]
    files = handwritten(*change, layer.scope, await attributes_in(tree))
    async with ModelClient(ModelSettings.load()) as model:
        to_read = rules_to_read(rules, instructions.rules, layer)
        reading = await read_change(model, AnswerCache(), files, to_read)
    say(f"The model used {model.tokens:,} tokens in {count(model.calls, 'call')}.", error=True)
    if reading.unread:
        gaps.append(f"The model did not read {', '.join(reading.unread)}. {reading.why}")
    return reading.breaches


async def _inherited(root: Path, gaps: list[str]) -> InheritedRules:
    settings = ClientSettings.load()
    if not (settings.public_url or settings.token):
        cure = f"set {PREFIX}PUBLIC_URL and {PREFIX}TOKEN"
        say(f"The shared rules were not checked: {cure}.", error=True)
        return InheritedRules()
    try:
        address = _word(root, "remote", "get-url", "origin").rstrip("/").removesuffix(".git")
        repo = "/".join(re.split("[/:]", address)[-2:])
        route = "team-rules?format=review"
        inherited, _ = await ask_bot(repo, route, InheritedRules.model_validate_json)
    except Failure as failure:
        gaps.append(f"The shared rules were not checked. {failure}")
        return InheritedRules()
    if inherited.withheld:
        say("Your token cannot read .rules, so only its public rules count here.", error=True)
    return inherited


async def _changed(root: Path, since: str, staged: bool) -> _Change:
    around = surrounding_lines(ModelSettings.load().model_context_tokens) if _has_model() else 3
    printed = _git(root, *_DIFF, f"-U{around}", *(["--cached"] if staged else []), since, "--")
    others = b"" if staged else _git(root, "ls-files", "-z", "--others", "--exclude-standard")
    untracked = dict.fromkeys(os.fsdecode(others).split("\0")[:-1])
    files = [*parse_diff(printed.decode(errors="replace")), *map(FileDiff, untracked)]
    linked = (file for file in files if (root / file.path).is_symlink())  # Resolving is slow.
    links, change = await link_targets(DiskTree(root), linked), _Change([], {})
    for file in files:
        path = links.get(file.path, file.path)
        with suppress(OSError, WrongUse):  # A submodule or a deleted file has no text.
            if staged:
                change.texts[file.path] = to_text(_git(root, "cat-file", "blob", f":0:{path}"))
            elif not (root / path).is_symlink():
                change.texts[file.path] = to_text((root / path).read_bytes())
        if file.path in links:  # It is checked as a copy of its target.
            file = FileDiff(file.path, old_path=path)
        elif path in untracked:
            file = as_new_file(whole_characters(path), change.texts.get(path, ""))
        change.files.append(file)
    return change


def _has_model() -> bool:
    # A checkout's own `.env` must not choose where its code goes.
    return bool(os.environ.get(f"{PREFIX}MODEL_URL"))


def _word(root: Path, *arguments: str) -> str:
    return os.fsdecode(_git(root, *arguments)).strip()


def _git(root: Path, *arguments: str) -> bytes:
    try:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True).stdout
    except OSError as error:
        raise WrongUse(f"Git could not be started: {error.strerror}.") from None
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode(errors="replace").strip()
        reason = reason or "the two commits share no history; in CI, fetch all of it"
        raise WrongUse(f"Git failed: {reason}") from None
