"""`rulekeeper rules`."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from bot.base.decoding import to_text
from bot.base.errors import WrongUse
from bot.base.settings import is_given
from bot.base.wording import count
from bot.cli.checkout import checkout_layers
from bot.cli.running import ask_bot, bot_services, say, served_repo
from bot.forge.ignored import Ignored
from bot.forge.tree import DiskTree, Entry
from bot.rulebook.instructions import Instructions, LeftOut, instructions_of, read_instructions
from bot.rulebook.origins import instruction_list, origins, scope_in_words, table
from bot.rulebook.sync import rulebook_of, sync_repo
from bot.rules.agent_files import kind_of
from bot.rules.headings import id_in_file
from bot.rules.instruction_files import MARKDOWN
from bot.rules.instructions import Instruction

_FIELDS = {"id", "title", "body", "paths", "path"}
_RULE_NAME = re.compile(r"(\.mdc|\.instructions\.md|/RULES\.md|/DECISIONS\.md)$")
_RULE_KEY = re.compile(r"---\s*\n(?:(?!---).*\n)*?(?:globs|applyTo|alwaysApply|trigger|condition):")
_NOT_LOOKED_FOR = (
    "neither Rulekeeper nor any agent that it knows looks for rules in this place; to use them, "
    "move the file to an agent's rule folder, or import it in AGENTS.md with @PATH"
)


async def rules(
    target: Annotated[str | None, typer.Argument(metavar="[ORG/REPO]")] = None,
    checkout: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read this folder; needs no forge.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="With --checkout, print JSON.")] = False,
) -> None:
    """List a repository's rules and its own agent files' instructions.

    With the bot's settings, it reads the forge. Otherwise it needs only RULEKEEPER_PUBLIC_URL and
    your own forge token in RULEKEEPER_TOKEN.
    """
    if checkout and not target:
        await _show_checkout(checkout, as_json)
    elif target and not (checkout or as_json):
        say((await _listing_of(target)).rstrip("\n"))
    else:
        raise WrongUse("Give either ORG/REPO or --checkout DIR. Only the second takes --json.")


async def _listing_of(target: str) -> str:
    if not is_given("forge_token"):
        text, _ = await ask_bot(target, "origins", _as_text)
        return text
    async with bot_services(in_checkout=True) as services:
        cached = await served_repo(services, target)
        if source := (await rulebook_of(services, cached.repo.org)).source:
            await sync_repo(services, source.repo.id)
        text = origins(await rulebook_of(services, cached.repo.org), cached)
        return text + instruction_list(await instructions_of(services, cached))


def _as_text(answer: bytes) -> str:
    if answer.lstrip().startswith(b"<"):
        raise ValueError("A web page, such as a gateway's sign-in.")
    return answer.decode()


async def _show_checkout(root: Path, as_json: bool) -> None:
    if not root.is_dir():
        raise WrongUse(f"{root} is not a folder. Give the top folder of a checkout.")
    own, instructions = await read_checkout(root)
    if as_json:
        listed = [rule.model_dump(include=_FIELDS) for rule in (*own, *instructions.rules)]
        print(json.dumps(listed, indent=2))
        for each in instructions.left_out:
            say(f"Not read: {each}", error=True)
        return
    rows = [(rule.title, rule.path, scope_in_words(rule.paths)) for rule in own]
    say(f"This checkout has {count(len(own), 'rule')} in Rulekeeper's rule files.")
    if rows:
        say(f"\n{table(rows)}")
    say(instruction_list(instructions).rstrip("\n") or "\nIt has no agent files, like AGENTS.md.")


async def read_checkout(root: Path) -> tuple[list[Instruction], Instructions]:
    """Read the rules in a folder's rule files, and its instructions with all that is left out."""
    tree = DiskTree(root)
    layer, *_ = await checkout_layers(tree, root)
    rules, left_out = [], []
    for file in layer.files:
        document = file.document
        for section in document.sections:
            fields = section.model_dump(include={"title", "body", "paths", "line"})
            rule_id = id_in_file(file.path, layer.scope, section.id)
            rules.append(Instruction(id=rule_id, path=file.path, **fields))
        if document.trigger:
            left_out.append(LeftOut(path=file.path, reason="it is a trigger, and holds no rules"))
        elif not document.sections and (why := document.error or next(iter(document.warnings), "")):
            left_out.append(
                LeftOut(path=file.path, reason=str(why), is_unread=bool(document.error))
            )

    entries, ignored = await tree.files(), Ignored(tree)
    instructions = await read_instructions(tree, entries, is_whole=True)
    left_out += instructions.left_out
    known = {rule.path for rule in instructions.rules} | {file.path for file in layer.files}
    known |= {each.path for each in left_out}
    for path, entry in entries.items():
        if path not in known and _is_like_a_rule_file(entry) and not await ignored.by(path):
            left_out.append(LeftOut(path=path, reason=_NOT_LOOKED_FOR))
    return rules, instructions.model_copy(update={"left_out": tuple(left_out)})


def _is_like_a_rule_file(entry: Entry) -> bool:
    """Has a file outside the agents' own places the name or the frontmatter of a rule file?"""
    if not (entry.is_file and entry.path.endswith(MARKDOWN)) or kind_of(entry.path):
        return False
    with suppress(OSError), Path(entry.sha).open("rb") as file:
        return bool(_RULE_NAME.search(entry.path) or _RULE_KEY.match(to_text(file.read(4000))))
    return False
