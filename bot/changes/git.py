"""Runs git under limits, with none of the machine's configuration."""

import asyncio
import os
import re
import signal
import ssl
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from yarl import URL

from bot.base.bounded import TooCostly
from bot.base.errors import Failure
from bot.forge.client import ForgeUnavailable, proxy_for

SECONDS = 120  # For one command. A fetch of commits has longer.
MEMORY_MEGABYTES = 1024
OUTPUT_MEGABYTES = 32

_UNREACHED = re.compile(
    r"unable to access|RPC failed|could not read Username|Authentication failed"
    r"|repository '.*' not found|unexpected disconnect|expected flush|not valid: is this a git"
    r"|not our ref|unadvertised object"  # A fork's commit reaches the repository a moment later.
)
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.bigFileThreshold": "8m",  # Larger files are streamed.
    "core.filesRefLockTimeout": "5000",
    "maintenance.auto": "false",
    "pack.threads": "1",
    "merge.conflictStyle": "diff3",
    "user.name": "Rulekeeper",
    "user.email": "rulekeeper@localhost",
}


class GitError(Failure):
    """Git failed on the clone, which may be damaged."""


def remote_settings(url: str, token: str, stall_seconds: float) -> dict[str, str]:
    """Give the settings with which git fetches from this address, and from no other."""
    trusted = ssl.get_default_verify_paths()
    certificates = {
        "http.sslCAInfo": trusted.cafile,
        "http.sslCAPath": trusted.capath,
        "http.proxySSLCAInfo": trusted.cafile,
    }
    return {key: path for key, path in certificates.items() if path} | {
        "remote.origin.url": url,
        "remote.origin.promisor": "true",
        "remote.origin.partialCloneFilter": "blob:none",
        "protocol.allow": "never",
        f"protocol.{URL(url).scheme}.allow": "always",
        "fetch.recurseSubmodules": "false",
        "http.extraHeader": f"Authorization: token {token}",
        "http.followRedirects": "false",
        "http.proxy": str(proxy_for(URL(url)) or ""),
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": str(max(10, round(stall_seconds))),
    }


@dataclass(frozen=True)
class Git:
    """Git in one bare repository. Settings go through the environment, so none is stored."""

    folder: Path
    file_megabytes: int
    settings: dict[str, str] = field(default_factory=dict, repr=False)

    async def init(self, like: str) -> None:
        """Make the repository, for shas of this one's length."""
        hashing = "sha256" if len(like) == 64 else "sha1"
        await self.run("init", "--bare", "--template=", f"--object-format={hashing}")

    async def run(self, *arguments: str, feed: str = "", seconds: float = SECONDS) -> bytes:
        """Return what the command prints. Raises `GitError`, `TooCostly`, `ForgeUnavailable`."""
        async with self.started(*arguments, seconds=seconds) as process:
            assert process.stdin and process.stdout and process.stderr
            send(process, feed)
            process.stdin.close()
            complaints = asyncio.create_task(_all_of(process.stderr))
            try:
                output, errors = await _all_of(process.stdout), await complaints
            finally:
                complaints.cancel()
            status = await process.wait()
        # Status 1 also means "no merge base", in silence, and "conflict", beside the result.
        if status == 0 or (status == 1 and (not errors or ("merge-tree" in arguments and output))):
            return output
        raise self._error(errors.decode(errors="replace"))

    @asynccontextmanager
    async def started(self, *arguments: str, seconds: float = SECONDS) -> AsyncIterator[Process]:
        """Start a command, and end it with its children when the block or its time ends."""
        limits = f"ulimit -d {MEMORY_MEGABYTES << 10}; ulimit -f {self.file_megabytes << 11}"
        script = f'{{ {limits}; ulimit -c 0; }} 2>/dev/null; umask 077; exec git "$@"'
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", script, "git", *arguments),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd="/",
            env=self._environment(),
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(seconds) as deadline:
                yield process
        except TimeoutError:
            if deadline.expired():
                raise TooCostly(f"more than {seconds:g} seconds of git's time") from None
            raise
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()

    def _environment(self) -> dict[str, str]:
        settings = _SETTINGS | self.settings
        variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": os.devnull,  # Or curl would read ~/.netrc.
            "GIT_DIR": str(self.folder.absolute()),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_DEFAULT_REF_FORMAT": "files",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return variables

    def _error(self, errors: str) -> Failure:
        lines = re.sub(r"//[^/\s]*@", "//", errors).strip().splitlines()  # No proxy's password.
        if re.search("Out of memory|Cannot allocate memory", errors):
            return TooCostly(f"more than {MEMORY_MEGABYTES} MB of git's memory")
        if re.search(f"died of signal {signal.SIGXFSZ:d}|File too large", errors):
            return TooCostly(f"more than {self.file_megabytes} MB of disk for git")
        if unreached := next(filter(_UNREACHED.search, lines), None):
            return ForgeUnavailable(f"Git could not fetch from the forge: {unreached[:300]}")
        return GitError(f"Git failed: {' '.join(lines)[:300] or 'it gave no reason'}")


def send(process: Process, text: str) -> None:
    """Write to a command, unless it has ended. Its output then tells why."""
    if process.stdin and not process.stdin.is_closing():
        process.stdin.write(text.encode())


async def _all_of(stream: asyncio.StreamReader) -> bytes:
    try:
        await stream.readexactly(OUTPUT_MEGABYTES << 20)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial
    raise TooCostly(f"more than {OUTPUT_MEGABYTES} MB of git's output")
