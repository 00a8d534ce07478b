"""The script that every hook runs, and the command in an agent's settings that calls it."""

import hashlib
from importlib.resources import files
from shlex import quote

from bot.rules.agent_files import HOOK_SCRIPT

SCRIPT = files(__package__).joinpath("hook.sh").read_text("utf-8")
WAIT_SECONDS = 4


def hook_command(address: str) -> str:
    """Give the command, which runs the script only if it has this release's hash.

    A client asks its user to trust a hook's command, and would not notice a changed script.
    """
    digest = hashlib.sha256(SCRIPT.encode()).hexdigest()
    git = 'git -C "$CLAUDE_PROJECT_DIR"' if address.endswith("/claude-code") else "git"
    steps = (
        # It is read once, so that what runs is what was checked. A checkout may have added CRs.
        f"""hook_script=$(tr -d '\\r' <"$({git} rev-parse --show-toplevel)/{HOOK_SCRIPT}")""",
        f"printf '%s\\n' \"$hook_script\" | (sha256sum || shasum -a 256) | grep -q {digest}",
        f'sh -c "$hook_script" rulekeeper {quote(address)} {WAIT_SECONDS}',
    )
    return (
        f"{' && '.join(steps)} || echo 'Rulekeeper did not run {HOOK_SCRIPT}: it has changed.' >&2"
    )
