"""`rulekeeper check`: validates rule files offline."""

import asyncio
import json
from pathlib import Path
from typing import Annotated

import typer

from bot.base.wording import count
from bot.cli.checkout import (
    CheckedFile,
    check_checkout,
    check_file,
    check_skill_at,
    checkout_root,
    with_skills_checked,
)
from bot.rules.hidden import CRITICAL_CODES, make_visible
from bot.rules.model import Format
from bot.rules.selectors import describe
from bot.rules.skills import SKILL_FILE

_SUMMARIES = {"settings": "valid settings", "agent text": "hides text", "nothing": "not read"}


def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            exists=True,
            help="Files, or a checkout's folder. With none: this checkout's rule files.",
        ),
    ] = None,
    format: Annotated[
        Format | None,
        typer.Option(
            case_sensitive=False, help="How to read the files. By default their paths tell."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Validate rule files, shared skills and rulekeeper.toml, without a forge."""
    if format and (not paths or any(path.is_dir() for path in paths)):
        raise typer.BadParameter("name the files that it applies to", param_hint="--format")
    results: list[CheckedFile] = []
    for path in paths or [checkout_root()]:
        results += asyncio.run(_check_path(path, format))

    if as_json:
        typer.echo(json.dumps([_as_json(result) for result in results], indent=2))
    else:
        typer.echo(_as_text(results))
    if any(result.failed for result in results):
        raise typer.Exit(1)


async def _check_path(path: Path, format: Format | None) -> list[CheckedFile]:
    if (path / SKILL_FILE).exists() and not (path / ".git").exists():
        return [await check_skill_at(path), *await check_checkout(path)]
    if path.is_dir():
        return await with_skills_checked(path, await check_checkout(path))
    if path.name == SKILL_FILE and not format:
        hidden = (w for w in check_file(path).document.warnings if w.code in CRITICAL_CODES)
        return [(await check_skill_at(path.parent)).warned(*hidden)]
    return [check_file(path, format)]


def _as_json(result: CheckedFile) -> dict[str, object]:
    document = result.document
    return {
        "path": str(result.path),
        "status": "invalid" if document.error else "found",
        "error": str(document.error) if document.error else None,
        "warnings": [warning.model_dump() for warning in document.warnings],
        "rules": [
            section.model_dump(include={"id", "title", "body", "paths", "line"})
            for section in document.sections
        ],
        "trigger": document.trigger.model_dump() if document.trigger else None,
    }


def _as_text(results: list[CheckedFile]) -> str:
    if not results:
        return (
            "No rule files here. A repository keeps them in .forgejo/RULES.md, "
            "and the .rules repository in RULES.md."
        )
    lines = []
    for result in results:
        lines.append(f"{result.path}: {_summary(result)}")
        if error := result.document.error:
            lines.append(f"  error: {error}")
        for warning in result.document.warnings:
            lines.append(f"  {'error' if warning.code in CRITICAL_CODES else 'warning'}: {warning}")
    failed = sum(result.failed for result in results)
    verdict = f"{failed} to fix" if failed else "no errors"
    lines.append(f"Checked {count(len(results), 'file')}: {verdict}.")
    return make_visible("\n".join(lines))


def _summary(result: CheckedFile) -> str:
    document = result.document
    if document.error:
        return "invalid"
    if document.trigger:
        return f"the trigger {document.trigger.name}"
    if result.path.name == SKILL_FILE:
        return "a skill"
    if result.holds in _SUMMARIES:
        return _SUMMARIES[result.holds]
    rules = count(len(document.sections), "decision" if result.holds == "decisions" else "rule")
    if checks := sum(len(rule.checks) for rule in document.sections):
        rules += f" with {count(checks, 'check')}"
    return f"{rules}, {describe(document.selector)}" if document.selector else rules
