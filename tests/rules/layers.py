"""Layers built from text, for the tests of merging and of the block."""

from bot.rules.layout import classify
from bot.rules.model import Layer, RuleFile, Scope
from bot.rules.parse import parse


def layer(scope: Scope, texts: dict[str, str], commit: str = "c0ffee") -> Layer:
    files = []
    for path, text in texts.items():
        format, kind = classify(path, scope)
        document = parse(text.encode(), format, kind, scope)
        files.append(RuleFile(path=path, format=format, kind=kind, blob="b", document=document))
    name = "acme/.rules" if scope == "org" else "acme/web"
    return Layer(scope=scope, repository=name, branch="main", commit=commit, files=tuple(files))


def org(rules: str = "", decisions: str = "") -> Layer:
    return layer("org", {"RULES.md": rules, "DECISIONS.md": decisions})


def repo(rules: str = "", decisions: str = "", numbered: str = "") -> Layer:
    paths = (".forgejo/RULES.md", ".forgejo/DECISIONS.md", ".provefab/rules.md")
    return layer("repo", dict(zip(paths, (rules, decisions, numbered), strict=True)))
