"""A throwaway Gitea or Forgejo on loopback, for the demo and the tests."""

import asyncio
import getpass
import os
import re
import secrets
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bot.base.errors import Failure
from bot.base.local.programs import find_program, free_port

ADMIN = "forge-admin"
START_SECONDS = 90

# Everything that would reach beyond this machine is off. Root is allowed for containers' sake.
CONFIG = """\
APP_NAME = Rulekeeper demo
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[repository]
DEFAULT_BRANCH = main
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
; Gitea reads this here from 1.27 on, and before that under [webhook].
ALLOWED_HOST_LIST = loopback
[service]
DISABLE_REGISTRATION = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[webhook]
ALLOWED_HOST_LIST = loopback
[migrations]
ALLOWED_DOMAINS = 127.0.0.1
ALLOW_LOCALNETWORKS = true
[queue]
TYPE = channel
; A channel can lose a pull request's check for conflicts, and then it cannot be merged.
[queue.pr_patch_checker]
TYPE = level
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
; Forgejo 16 does not start with this off. The algorithm spares it making an RSA key.
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


@dataclass(frozen=True)
class ForgeServer:
    url: str
    folder: Path
    admin_token: str
    password: str  # Of the administrator, and of every sample account.


@contextmanager
def throwaway_forge(
    folder: Path, binary: Path | None = None, more_config: str = ""
) -> Iterator[ForgeServer]:
    if not shutil.which("git"):
        raise Failure("The forge needs git. Install it and put it on PATH.")
    binary = binary or asyncio.run(find_program("gitea"))
    port, password = free_port(), secrets.token_urlsafe(9)
    folder.mkdir(parents=True, exist_ok=True)
    config = folder / "app.ini"
    config.write_text(CONFIG.format(port=port) + more_config)
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": getpass.getuser()}
    environment["GOGC"] = "400"  # It lives for minutes, so memory is cheaper than collecting it.
    environment["GOMAXPROCS"] = "1"  # With more, it spends much of its time waking threads.

    with (folder / "forge.log").open("wb") as log:

        def launch(*arguments: str, stdout: int = log.fileno()) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                [binary.resolve(), "-w", folder, "-c", config, *arguments],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=log,
                start_new_session=True,
            )

        server = launch("web")
        try:
            url = f"http://127.0.0.1:{port}"
            _wait_until_up(url, server, folder / "forge.log")
            launch(
                *("admin", "user", "create", "--admin", "--must-change-password=false"),
                *(f"--username={ADMIN}", f"--password={password}", f"--email={ADMIN}@example.com"),
            ).wait()
            printed, _ = launch(
                *("admin", "user", "generate-access-token", "-u", ADMIN, "--scopes=all", "--raw"),
                stdout=subprocess.PIPE,
            ).communicate()
            # Log lines can come before and after the token.
            token = re.search(r"^[0-9a-f]{40}$", printed.decode(), re.MULTILINE)
            if token is None:
                raise Failure(f"The forge made no token:\n{printed.decode()[-2000:]}")
            yield ForgeServer(url, folder, token[0], password)
        finally:
            server.kill()
            server.wait()


def _wait_until_up(url: str, server: subprocess.Popen[bytes], log: Path) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{url}/api/v1/version", timeout=5):
            return
        time.sleep(0.1)
    raise Failure(f"The forge did not start:\n{log.read_text(errors='replace')[-2000:]}")
