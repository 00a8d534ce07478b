"""`rulekeeper agents-md`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from bot.agentfiles.checkout import DeveloperClone, real_file
from bot.agentfiles.loading import AGENTS, blocks_kept, put_block
from bot.agentfiles.plan import FilePlan, RolloutInputs, plan_files
from bot.agentfiles.workspace import LeftAlone, OpenedFile, Workspace
from bot.base.errors import Failure, WrongUse
from bot.cli.asking import ask_bot
from bot.cli.running import RepoArgument, run, say
from bot.rules.block import render_block, setup_of
from bot.rules.config import Target, known_target
from bot.rules.native import TARGETS

_WHY_LEFT_OUT = {
    "not_readable": "Your token cannot read .rules",
    "withheld": "This repository is open to more people than .rules",
}


def agents_md(
    target: RepoArgument,
    file: Annotated[Path, typer.Option(help="The file that holds the block.")] = Path(AGENTS),
    check: Annotated[bool, typer.Option("--check", help="Only exit 1 if it is stale.")] = False,
    targets: Annotated[
        str | None,
        typer.Option(metavar="LIST", help=f"Write each agent's own files: {', '.join(TARGETS)}."),
    ] = None,
) -> None:
    """Write the merged rules into a checkout, as the bot's pull request would.

    Needs only RULEKEEPER_PUBLIC_URL and your own forge token in RULEKEEPER_TOKEN.
    """
    run(_update(target, file, check, targets))


async def _update(target: str, file: Path, check: bool, listed: str | None) -> None:
    targets = None if listed is None else _targets(listed)
    if targets and file.name != AGENTS:
        raise WrongUse(f"With --targets, the block goes into {AGENTS}. Leave out --file.")
    order = await _fetch_order(target)
    try:
        if file.name == AGENTS and real_file(file).is_relative_to(file.parent.resolve()):
            wanted = await _for_checkout(file.parent, order, targets)
        else:
            wanted = await _for_one_file(file, order)
    except (LeftAlone, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Failure(f"{file} was not changed: {reason}") from None
    for note in wanted.warnings:
        say(f"warning: {note.path} {note.message}.", error=True)
    faults = [f"{file.parent / n.path} was not changed: {n.message}" for n in wanted.faults]
    for fault in faults:
        say(fault, error=True)
    changed = {file.parent / path: content for path, content in wanted.files.items()}
    if check and changed:
        again = f"rulekeeper agents-md {target}" + (f" --targets {listed}" if listed else "")
        stale = "".join(f"{path} is stale.\n" for path in changed)
        raise Failure(f"{stale}Run `{again}`.")
    # What is replaced goes last, so that a failure leaves no agent without its instructions.
    for path, content in sorted(changed.items(), key=lambda item: item[1] is None):
        _write(path, content)
    if wanted.is_blocked:
        raise typer.Exit(1)
    if not changed:
        say(f"{file} is current.")


def _targets(listed: str) -> tuple[Target, ...]:
    try:
        return tuple(map(known_target, listed.replace(",", " ").split()))
    except ValueError as error:
        raise WrongUse(f"--targets: {error}") from None


async def _for_checkout(
    root: Path, order: RolloutInputs, targets: tuple[Target, ...] | None
) -> FilePlan:
    """Plan for the targets that the flag names, or else the settings, or else the block."""
    tree = DeveloperClone(root)
    blocks = await blocks_kept(Workspace(tree))
    before = setup_of(blocks[0][1].text if blocks else "")
    knows_settings = all(file.status != "not_readable" for file in order.rules.files)
    update = {
        "targets": order.targets or before.targets if targets is None else targets,
        "connect": order.connect or (before.connected and not knows_settings),
    }
    # An AGENTS.md that git ignores is this developer's own, who is asking for the block in it.
    return await plan_files(tree, order.model_copy(update=update), True, bool(update["targets"]))


async def _for_one_file(file: Path, order: RolloutInputs) -> FilePlan:
    real, space = real_file(file), Workspace(DeveloperClone(file.parent))
    path = str(real) if file.is_symlink() or real.name != file.name else file.name
    opened = OpenedFile(file.name, path, real.read_bytes() if real.exists() else None)
    await put_block(space, opened, render_block(order.rules, order.forge_url))
    return FilePlan(tuple(space.changes.values()))


async def _fetch_order(target: str) -> RolloutInputs:
    route = "team-rules?format=agent-files"
    order, headers = await ask_bot(target, route, RolloutInputs.model_validate_json)
    if cause := _WHY_LEFT_OUT.get(headers.get("X-Rulekeeper-Org-Rules", "")):
        say(f"{cause}, so the organisation's rules are not in the block.", error=True)
    return order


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
