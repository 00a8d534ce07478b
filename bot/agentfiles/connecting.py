"""Merges each agent's MCP and hook settings into its files, and takes them out again."""

import codecs
import difflib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from bot.agentfiles.connections import (
    HOOK_FILES,
    SCRIPT,
    SERVER,
    Connection,
    Setting,
    is_by_hand,
    is_ours,
    settings_for,
)
from bot.agentfiles.workspace import LeftAlone, OpenedFile, Workspace, in_line_ends_of
from bot.base.bounded import bounded
from bot.base.decoding import decoded, to_text
from bot.rules import commented_json
from bot.rules.agent_files import HOOK_SCRIPT
from bot.rules.commented_json import Key
from bot.rules.config import Target
from bot.rules.layout import SETTINGS_FILE
from bot.rules.model import Invalid
from bot.rules.text import read_text

NO_ADDRESS = (
    "`connect` writes no settings, because the bot does not know the address at which developers "
    "reach it. Its operator must set RULEKEEPER_PUBLIC_URL"
)


class _Editor(Protocol):
    def load(self, data: str) -> Any: ...
    def append(self, text: str, keys: Sequence[Key], name: str | None, value: Any) -> str: ...
    def remove(self, text: str, keys: Sequence[Key]) -> str: ...


class _Toml:
    def load(self, data: str) -> Any:
        return tomlkit.parse(data).unwrap()

    def append(self, text: str, keys: Sequence[Key], name: str | None, value: Any) -> str:
        document = tomlkit.parse(text)
        if isinstance(table := _at(document, keys), InlineTable):
            table[str(name)] = value
            return tomlkit.dumps(document)
        # Anywhere but at the end, a new table could take over the keys or comments below it.
        added = tomlkit.dumps(_nested([*keys, str(name)], value))
        return f"{text.rstrip()}\n\n{added}" if text.strip() else added

    def remove(self, text: str, keys: Sequence[Key]) -> str:
        document = tomlkit.parse(text)
        del _at(document, keys[:-1])[keys[-1]]
        # To tomlkit, the comments above the next table belong to this one.
        lines = difflib.ndiff(text.split("\n"), tomlkit.dumps(document).split("\n"))
        kept = (line[2:] for line in lines if line.startswith(("  ", "+ ", "- #")))
        return "\n".join(kept).rstrip("\n") + "\n"


async def connect(
    space: Workspace,
    connection: Connection,
    targets: Collection[Target],
    earlier: Collection[Target],
) -> None:
    """Put in the settings of these targets, and take out what is left of the `earlier` ones'."""
    if targets and not connection.url:
        space.leave(SETTINGS_FILE, NO_ADDRESS)
    if not (targets or earlier):
        return
    settings_of = {target: settings_for(target, connection) for target in (*targets, *earlier)}
    wanted = [each for target in targets for each in settings_of[target] if connection.url]
    if any(setting.is_item for setting in wanted):
        try:
            await space.open(HOOK_SCRIPT)
        except LeftAlone as reason:
            space.leave(HOOK_SCRIPT, f"{reason}, so the agents get no hooks")
            wanted = [setting for setting in wanted if setting.keys[-1] == SERVER]
    for file in sorted({each.file for settings in settings_of.values() for each in settings}):
        # Two targets may read one file.
        settings = list({repr(s): s for s in wanted if s.file == file}.values())
        if file == "opencode.json" and not await space.has(file) and await space.has(f"{file}c"):
            file += "c"
        await _connect_file(space, file, settings)
    await _write_script(space)


async def _connect_file(space: Workspace, name: str, settings: Sequence[Setting]) -> None:
    seen = await space.peek(name)
    if not settings and (seen.path != name or not is_ours(to_text(seen.data))):
        return
    why = "connects an agent to the bot" if settings else "no longer connects an agent to the bot"
    with space.or_leave(name):
        file = await space.open(name)
        new, remarks = await bounded(merged, file, settings)
        for remark in remarks:
            space.leave(name, remark)
        space.write(file, new, why if new else "is deleted, as it held only the bot's settings")


async def _write_script(space: Workspace) -> None:
    """Keep the script for as long as any hook calls it."""
    settings = [(await space.peek(name)).data for name in HOOK_FILES.values()]
    is_called = any(HOOK_SCRIPT.encode() in each for each in settings)
    with suppress(LeftAlone):
        file = await space.open(HOOK_SCRIPT)
        if is_called:
            space.write(file, SCRIPT.encode(), "is the script that the agents' hooks run")
        else:
            space.write(file, None, "is deleted, since no hook runs it any more")


def merged(file: OpenedFile, settings: Sequence[Setting]) -> tuple[bytes | None, list[str]]:
    """Give the file with just these settings of the bot's, and why any is not in it."""
    is_toml = file.name.endswith(".toml")
    editor: _Editor = _Toml() if is_toml else commented_json
    remarks = []
    if decoded(file.data).encoding != "utf-8":
        raise LeftAlone("it is not UTF-8")
    try:
        text = start = read_text(file.data) if file.data.strip() else "" if is_toml else "{}\n"
        if not isinstance(editor.load(text), dict):
            raise LeftAlone("it does not hold an object of settings")
        if settings and file.name == ".mcp.json" and _lists_servers_bare(editor.load(text)):
            raise LeftAlone("it lists its servers without `mcpServers`, which would hide them")
        while keys := next(_stale_entries(editor.load(text), settings), None):
            text = _without(editor, text, keys)
        for setting in settings:
            try:
                text = _with(editor, text, setting)
            except LeftAlone as reason:
                remarks.append(str(reason))
    except (Invalid, TOMLKitError, ValueError, RecursionError) as error:
        raise LeftAlone(str(error)) from None
    if text == start:
        return file.content, remarks
    if "".join(text.split()) in ("", "{}", '{"version":1}'):
        return None, remarks
    bom = codecs.BOM_UTF8 if file.data.startswith(codecs.BOM_UTF8) else b""
    return bom + in_line_ends_of(file.data, text.encode()), remarks


def _lists_servers_bare(data: dict[str, Any]) -> bool:
    """Claude Code also reads a `.mcp.json` that has the servers at its top level."""
    return "mcpServers" not in data and any(isinstance(value, dict) for value in data.values())


def _at(data: Any, keys: Sequence[Key]) -> Any:
    for key in keys:
        data = data[key]
    return data


def _nested(keys: Sequence[Key], value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _stale_entries(data: dict[str, Any], settings: Sequence[Setting]) -> Iterator[tuple[Key, ...]]:
    """Find our server and our hooks where they are not wanted as they are."""

    def is_stale(keys: tuple[str, ...], entry: Any) -> bool:
        is_wanted = any((each.keys, each.value) == (keys, entry) for each in settings)
        return _leads_to_us(entry) and not is_wanted

    for section, members in data.items():
        for name, member in members.items() if isinstance(members, dict) else ():
            if name == SERVER and is_stale((section, name), member):
                yield section, name
            is_event = section == "hooks" and isinstance(member, list)
            for index, group in enumerate(member) if is_event else ():
                if is_stale((section, name), group):
                    yield section, name, index, *_our_part(group)


def _our_part(group: Any) -> tuple[Key, ...]:
    """A person may have put a hook of their own into the bot's group of hooks."""
    hooks = group.get("hooks") if isinstance(group, dict) else None
    ours = list(map(_leads_to_us, hooks)) if isinstance(hooks, list) else []
    return ("hooks", ours.index(True)) if any(ours) and not all(ours) else ()


def _leads_to_us(entry: Any) -> bool:
    return is_ours(json.dumps(entry, default=str))


def _without(editor: _Editor, text: str, keys: Sequence[Key]) -> str:
    """Remove an entry, with each object or list that held nothing else."""
    while len(keys) > 1 and len(_at(editor.load(text), keys[:-1])) == 1:
        keys = keys[:-1]
    return editor.remove(text, keys)


def _with(editor: _Editor, text: str, setting: Setting) -> str:
    data, keys = editor.load(text), setting.keys
    for depth, key in enumerate(keys):
        if not isinstance(data, dict):
            raise LeftAlone(f"{'.'.join(keys[:depth])} is not an object")
        if key not in data:
            value = [setting.value] if setting.is_item else setting.value
            return editor.append(text, keys[:depth], key, _nested(keys[depth + 1 :], value))
        data = data[key]
    if data == setting.value or (
        setting.is_item and isinstance(data, list) and setting.value in data
    ):
        return text
    if not setting.is_item or is_by_hand(json.dumps(data, default=str)):
        raise LeftAlone(f"{'.'.join(keys)} was set up by hand, and is kept; remove it to get ours")
    if not isinstance(data, list):
        raise LeftAlone(f"{'.'.join(keys)} is not a list")
    return editor.append(text, keys, None, setting.value)
