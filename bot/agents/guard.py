"""Which writes of an agent are denied. It sees names alone, not the agent's file system."""

import posixpath
import re

from bot.agents.checkout import Place
from bot.rules.agent_files import GUARDED, folded, own_files
from bot.rules.globs import matches_any
from bot.rules.layout import NUMBERED_FILE, RULES_REPO
from bot.rules.model import Scope
from bot.rules.native import FORMS, PREFIX

RULE_FILE = (
    "This file holds rules for coding agents, so only people change it, in a pull request. "
    "Leave it as it is, and tell the user what change you would suggest."
)
HOOK_SETTINGS = (
    "This file sets up the hooks that guard the rules, so only people change it. "
    "Leave it as it is, and tell the user what change you would suggest."
)
TEST_FIRST = (
    "This repository asks for tests first, and this session has not written one yet. "
    "Create or change a test file, and then make this edit again."
)

_SETTINGS = [f"**/{path}" for path in GUARDED]
_CODE = re.compile(
    r"\.(?:c|cc|clj|cpp|cs|cxx|dart|erl|exs?|fs|go|h|hpp|hs|java|[cm]?[jt]sx?|kt|lua|m|ml|php|pl|py"
    r"|rb|rs|scala|svelte|swift|vue|zig)$",
    re.IGNORECASE,
)
_TEST_FOLDER = re.compile(r"(?:^|[/.])(?:tests?|specs?|__tests__|e2e)/", re.IGNORECASE)
_TEST_NAME = re.compile(r"(?:^|[._-])(?i:tests?|specs?)[._-]|(?:Tests?|Spec)\.|^Test[A-Z]")

_IN_RULES_REPO = own_files("org")
# At any depth, since a session can reach other checkouts and may not know its own root.
_ANYWHERE = (
    *(f"**/{path}" for path in own_files("repo")),
    *(f"**/{RULES_REPO}/{path}" for path in _IN_RULES_REPO),
    f"**/{posixpath.dirname(NUMBERED_FILE)}/**",
    *(f"**/{form.folder}/{PREFIX}*" for form in FORMS),
)


def protection(place: Place, scope: Scope) -> str | None:
    """Why an agent may not write this file, if it may not."""
    full = [folded(place.full)]
    if matches_any(_SETTINGS, full):
        return HOOK_SETTINGS
    own = [folded(place.in_repo)] if place.in_repo and scope == "org" else []
    return RULE_FILE if matches_any(_ANYWHERE, full) or matches_any(_IN_RULES_REPO, own) else None


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def is_test(path: str) -> bool:
    named_so = _TEST_FOLDER.search(path) or _TEST_NAME.search(posixpath.basename(path))
    return is_code(path) and bool(named_so)
