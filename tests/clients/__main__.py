"""Installs the pinned clients, and runs the checks in a network that has only loopback.

Arguments go to pytest, as in `-k codex`. Needs Linux, `unshare`, `ip` and curl.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from bot.base.local.programs import fetch_program, find_program
from tests.clients.agents import AGENTS, INSTALLED

HERE = Path(__file__).parent


def install():
    if missing := [name for name in ("unshare", "ip", "curl") if not shutil.which(name)]:
        sys.exit(f"This needs {' and '.join(missing)} on PATH.")
    node = asyncio.run(fetch_program("node", "nodejs 24.*"))
    rg = asyncio.run(fetch_program("rg", "ripgrep"))  # opencode would download it to load a skill.
    os.environ["PATH"] = os.pathsep.join([str(node.parent), str(rg.parent), os.environ["PATH"]])
    for agent in AGENTS:
        npm = ["npm", "--prefix", INSTALLED / agent.target]
        if subprocess.run([*npm, "ls", agent.package], capture_output=True).returncode:
            print(f"Installing {agent.package} in {INSTALLED}", flush=True)
            subprocess.run([*npm, "install", "--no-audit", "--no-fund", agent.package], check=True)
    for name in ("gitea", "redis-server"):  # While there is a network to fetch them from.
        asyncio.run(find_program(name))


install()
isolated = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
pytest = [sys.executable, "-m", "pytest", "-p", "tests.clients.table", "--timeout", "900"]
checks = [HERE / "sessions.py", HERE / "logins.py"]
sys.exit(subprocess.run([*isolated, *with_loopback, *pytest, *checks, *sys.argv[1:]]).returncode)
