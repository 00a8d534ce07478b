"""`rulekeeper agents-md`."""

import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from bot.agentfiles.checkout import DeveloperClone, real_file
from bot.agentfiles.in_use import AGENTS
from bot.agentfiles.loading import blocks_kept
from bot.agentfiles.plan import RolloutInputs, plan_files, plan_one_file
from bot.agentfiles.workspace import FilePlan, Workspace
from bot.base.errors import Failure, WrongUse
from bot.cli.running import RepoArgument, ask_bot, say
from bot.rules.block import setup_of
from bot.rules.config import TARGETS, Target, known_target

_WHY_LEFT_OUT = {
    "not_readable": "Your token cannot read .rules",
    "withheld": "This repository is open to more people than .rules",
}


async def agents_md(
    target: RepoArgument,
    file: Annotated[
        Path, typer.Option(help="Write all the rules into this file, and change no other.")
    ] = Path(AGENTS),
    check: Annotated[bool, typer.Option("--check", help="Only exit with 1 if outdated.")] = False,
    targets: Annotated[
        str | None,
        typer.Option(metavar="LIST", help=f"Write each agent's own files: {', '.join(TARGETS)}."),
    ] = None,
) -> None:
    """Write a repository's rules into this checkout, as the bot's pull request would.

    Needs only RULEKEEPER_PUBLIC_URL and your own forge token in RULEKEEPER_TOKEN.
    """
    named = None if targets is None else _targets(targets)
    if named and file.name != AGENTS:
        raise WrongUse(f"With --targets, the block goes into {AGENTS}. Leave out --file.")
    inputs = await _fetch_inputs(target)
    try:
        real = real_file(file)
        if file.name == AGENTS and real.is_relative_to(file.parent.resolve()):
            folder = file.parent
            plan = await _for_checkout(DeveloperClone(folder), inputs, named)
        else:
            folder = file.parent if real == file.parent.resolve() / file.name else real.parent
            plan = await plan_one_file(DeveloperClone(folder), inputs, real.name)
    except OSError as error:
        raise Failure(f"{file} was not changed: {error.strerror or error}") from None
    _say_notes(plan, folder)
    changed = {folder / path: content for path, content in plan.files.items()}
    if check and changed:
        again = f"rulekeeper agents-md {target}" + (f" --targets {targets}" if targets else "")
        if file != Path(AGENTS):
            again += f" --file {shlex.quote(str(file))}"
        stale = "".join(f"{path} is outdated.\n" for path in changed)
        raise Failure(f"{stale}Run `{again}`.")
    # What is replaced goes last, so that a failure leaves no agent without its instructions.
    for path, content in sorted(changed.items(), key=lambda item: item[1] is None):
        _write(path, content)
    if plan.is_blocked:
        raise typer.Exit(1)
    if not changed:
        say(f"{file} is current.")


def _say_notes(plan: FilePlan, folder: Path) -> None:
    for edit in plan.undone:
        what = "This edit is undone" if edit.is_certain else "These lines go, and may be somebody's"
        say("\n".join([f"warning: {what} in {folder / edit.path}:", *edit.lines]), error=True)
    for note in plan.moved:
        say(f"Lines added to the generated text of {folder / note.path} now follow it.", error=True)
    for note in plan.warnings:
        say(f"warning: {note.path} {note.message}.", error=True)
    for note in plan.faults:
        say(f"{folder / note.path} was not changed: {note.message}", error=True)


def _targets(listed: str) -> tuple[Target, ...]:
    try:
        return tuple(map(known_target, listed.replace(",", " ").split()))
    except ValueError as error:
        raise WrongUse(f"--targets: {error}") from None


async def _for_checkout(
    tree: DeveloperClone, inputs: RolloutInputs, targets: tuple[Target, ...] | None
) -> FilePlan:
    """Plan for the targets that the flag names, or else the settings, or else the block."""
    blocks = await blocks_kept(Workspace(tree))
    before = setup_of(blocks[0][1].text if blocks else "")
    knows_settings = all(file.status != "not_readable" for file in inputs.rules.files)
    update = {
        "targets": inputs.targets or before.named_targets if targets is None else targets,
        "connect": inputs.connect or (before.connected and not knows_settings),
    }
    return await plan_files(tree, inputs.model_copy(update=update))


async def _fetch_inputs(target: str) -> RolloutInputs:
    route = "team-rules?format=agent-files"
    inputs, headers = await ask_bot(target, route, RolloutInputs.model_validate_json)
    if cause := _WHY_LEFT_OUT.get(headers.get("X-Rulekeeper-Org-Rules", "")):
        say(f"{cause}, so of the shared rules only the public ones are written.", error=True)
    return inputs


def _write(file: Path, content: bytes | None) -> None:
    try:
        if content is None:
            file.unlink()
            say(f"Removed {file}.")
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        # A full disk must not leave half a file.
        with TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.write_bytes(content)
            if file.exists():
                shutil.copymode(file, draft)
            draft.replace(file)
    except OSError as error:
        raise Failure(f"{file} was not changed: {error.strerror}") from None
    say(f"Updated {file}.")
