"""Checks the readers against real rule files and CommonMark's examples.

    python -m tests.corpus.rule_files FOLDER

FOLDER holds `expected.json`, the files that it lists, and `commonmark-headings.json`.
"""

import argparse
import asyncio
import codecs
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bot.cli.rules import read_checkout
from bot.rules.block import END, render_block
from bot.rules.instruction_files import is_instruction_file
from bot.rules.markdown import Markdown
from bot.rules.merge import merge
from bot.rules.model import Document, Layer, RuleFile, TeamRules
from bot.rules.parse import parse
from bot.rules.splice import find_block, splice
from bot.rules.trigger_pattern import compile_pattern

Outcome = tuple[str, bool]


def merged(document: Document) -> TeamRules:
    file = RuleFile(path=".forgejo/RULES.md", format="team", blob="b", document=document)
    layer = Layer(scope="repo", repository="a/b", branch="main", commit="c", files=(file,))
    return merge(layer, "not_found")


def resaved(data: bytes, document: Document) -> dict[str, bytes]:
    lines = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").split(b"\n")
    headings = {section.line for section in document.sections}
    padded = [line + b"  " * (n in headings) for n, line in enumerate(lines, 1)]
    return {
        "a BOM": codecs.BOM_UTF8 + b"\n".join(lines),
        "CRLF": b"\r\n".join(lines),
        "spaces after headings": b"\n".join(padded),
    }


def block_outcomes(document: Document, host: bytes) -> Iterator[Outcome]:
    block = render_block(merged(document), "https://forge.example")
    found = find_block(splice(host, block))
    ends_cleanly = Markdown(block).tokens[-1].content.strip() == END
    yield "blocks that splice and are found again", bool(found and found.text == block)
    yield "blocks that leave nothing open", ends_cleanly


def file_outcomes(data: bytes, expected: dict[str, Any]) -> Iterator[Outcome]:
    document = parse(data, "team")
    headings = [(section.title, section.line) for section in document.sections]
    wanted = [(heading["text"], heading["line"]) for heading in expected["h2"]]
    yield "files with the expected headings and lines", not document.error and headings == wanted
    hidden = [warning for warning in document.warnings if warning.code.startswith("hidden")]
    yield "files without a hidden-text warning", not hidden
    for change, variant in resaved(data, document).items():
        same = merged(parse(variant, "team")) == merged(document)
        yield f"files with the same rules and digest after {change}", same
    yield from block_outcomes(document, b"# Notes\n")

    lines = data.decode("utf-8-sig").replace("\r\n", "\n").split("\n")
    for trigger in expected.get("triggers", ()):
        pattern = compile_pattern(trigger["pattern"])
        matched = {n for n, line in enumerate(lines, 1) if pattern.search(line)}
        recorded = set(trigger["node_matches_own_lines"])
        # We always ignore case, so a pattern recorded without that flag may match more.
        agrees = matched == recorded if "i" in trigger["js_flags"] else matched >= recorded
        yield "trigger patterns that match their recorded lines", agrees
        if trigger["field"] == "trigger":
            read = parse(data, "trigger").trigger
            yield "trigger files read", read is not None and read.pattern == trigger["pattern"]


def checkout_outcome(data: bytes, expected: dict[str, Any]) -> Outcome:
    """Read the file at its own path in an empty checkout. A trigger goes where we look for one."""
    path = expected["path"]
    if expected.get("triggers") and not is_instruction_file(path):
        path = f".forgejo/triggers/{Path(path).name}"
    with TemporaryDirectory() as folder:
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_bytes(data)
        own, instructions = asyncio.run(read_checkout(Path(folder)))
    if instructions.left_out:
        return f"files that a checkout lists as: {instructions.left_out[0].reason[:70]}", True
    rules = [*own, *instructions.rules]
    text = "\n".join(f"{rule.heading}\n{rule.body}" for rule in rules)
    lines = data.decode("utf-8-sig").splitlines()
    start = (expected["frontmatter"] or {}).get("end_line", 0)
    if own:  # In our own format, what stands above the first heading is no rule.
        start = own[0].line
    wanted = [line.strip() for line in lines[start:] if not line.startswith(("#", "<!--"))]
    titles = [rule.title for rule in rules if rule.heading or rule in own]
    is_whole = all(line in text for line in wanted)
    has_headings = titles == [heading["text"] for heading in expected["h2"]]
    scope = "some paths" if any(rule.paths for rule in rules) else "all files"
    return f"files that a checkout reads whole, for {scope}", is_whole and has_headings


def example_outcomes(example: dict[str, Any]) -> Iterator[Outcome]:
    document = parse(example["markdown"].encode(), "team")
    titles = [section.title for section in document.sections]
    yield "CommonMark examples with the expected headings", titles == example["top_level_h2_text"]
    yield from block_outcomes(document, b"")


def outcomes(folder: Path) -> Iterator[tuple[str, Outcome]]:
    for entry in json.loads((folder / "expected.json").read_bytes())["files"]:
        data = (folder / entry["file"]).read_bytes()
        for outcome in (*file_outcomes(data, entry), checkout_outcome(data, entry)):
            yield entry["file"], outcome
    for example in json.loads((folder / "commonmark-headings.json").read_bytes())["examples"]:
        if not example["looks_like_frontmatter"]:
            for outcome in example_outcomes(example):
                yield f"example {example['example']}", outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not (folder / "expected.json").is_file():
        parser.error(f"{folder} has no expected.json")
    passed: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for name, (check, ok) in outcomes(folder):
        total[check] += 1
        passed[check] += ok
        if not ok:
            print(f"FAILED {name}: not among the {check}")
    for check, count in total.items():
        print(f"{passed[check]:4} of {count:4} {check}")
    return 0 if passed == total else 1


if __name__ == "__main__":
    sys.exit(main())
