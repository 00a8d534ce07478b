"""Starts each real client in a checkout: with a fresh home, a dummy key and its own traffic off."""

import asyncio
import json
import os
import pty
import re
import shutil
import signal
import socket
import termios
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_cache_path

from tests.clients.model import SUBTASK, TASK, Model, Script, Use
from tests.support.waiting import eventually

INSTALLED = Path(os.environ.get("RULEKEEPER_TEST_CLIENTS") or user_cache_path("rulekeeper-clients"))
RUN_SECONDS = 200


@dataclass
class Agent:
    checkout: Path
    home: Path
    model: Model
    model_url: str
    token: str | None
    variables: dict = field(default_factory=dict)

    async def start(self, *arguments, folder=".", **streams):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use `make clients`."
        (self.home / "tmp").mkdir(parents=True, exist_ok=True)
        cwd = (self.checkout / folder).resolve()
        programs = [str(Path(shutil.which(name)).parent) for name in ("node", "rg")]
        environment = {
            "PATH": ":".join([*programs, "/usr/bin", "/bin"]),
            "HOME": self.home,
            "TMPDIR": self.home / "tmp",
            "PWD": cwd,
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "DO_NOT_TRACK": 1,
            **({"RULEKEEPER_TOKEN": self.token} if self.token else {}),
            **self.set_up(),
            **self.variables,
        }
        return await asyncio.create_subprocess_exec(
            *(INSTALLED / self.target / "node_modules/.bin" / self.target, *arguments),
            cwd=cwd,
            env={name: str(value) for name, value in environment.items()},
            start_new_session=True,
            **streams,
        )

    async def run(self, *steps, delegated=(), folder=".", options=()):
        """Let the model take these steps. Returns the text of each request that it got."""
        self.model.main, self.model.subagent = Script(steps), Script(delegated)
        with (self.home.parent / f"{self.home.name}.screen").open("w+") as screen:
            streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": screen, "stderr": screen}
            process = await self.start(*self.arguments, *options, folder=folder, **streams)
            await finished(process)
            screen.seek(0)
            self.screen = screen.read()
        (self.home.parent / f"{self.home.name}.requests").write_text(
            "\n".join((*self.model.main.requests, *self.model.subagent.requests))
        )
        assert process.returncode == 0, self.screen
        return self.model.main.requests

    def keep(self, name, content):
        """Write one of the user's own settings files."""
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))

    def handing_back(self):
        """The last steps of a subagent."""
        return []

    async def watch(self, *steps):
        """Run these steps, and return what a person is shown."""
        await self.run(*steps)
        return self.screen

    @asynccontextmanager
    async def in_a_terminal(self, *arguments):
        """Yield the process, and a function that gives all that it has printed."""
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (200, 400))
        printed, loop = bytearray(), asyncio.get_running_loop()

        def read():
            printed.extend(more := os.read(ours, 65536))
            if b"\x1b[6n" in more:  # It asks where the cursor is.
                os.write(ours, b"\x1b[1;1R")

        loop.add_reader(ours, read)
        process = await self.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        try:
            yield process, lambda: printed.decode(errors="replace")
        finally:
            await finished(process, 0)
            loop.remove_reader(ours)
            os.close(ours)
            os.close(theirs)

    def path(self, name):
        return str(self.checkout / name)


async def finished(process, seconds=RUN_SECONDS):
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), seconds)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # The group was made for this run alone.


class Claude(Agent):
    target, title, package = "claude", "Claude Code", "@anthropic-ai/claude-code@2.1.358"
    arguments = (
        *("-p", TASK, "--permission-mode", "acceptEdits", "--allowedTools", "mcp__rulekeeper"),
        *("--output-format", "stream-json", "--verbose", "--include-hook-events"),
    )

    def set_up(self):
        if not (self.home / ".claude.json").exists():  # What a person agrees to at the first start.
            trusted = {str(self.checkout): {"hasTrustDialogAccepted": True}}
            self.keep(".claude.json", {"projects": trusted})
            self.keep(".claude/settings.json", {"enabledMcpjsonServers": ["rulekeeper"]})
        return {
            "ANTHROPIC_BASE_URL": self.model_url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": 1,
            "DISABLE_AUTOUPDATER": 1,
        }

    def read(self, name):
        return Use("Read", {"file_path": self.path(name)})

    def create(self, name, text):
        return Use("Write", {"file_path": self.path(name), "content": text})

    def edit(self, name, old, new):
        return Use("Edit", {"file_path": self.path(name), "old_string": old, "new_string": new})

    def ask_the_bot(self, tool, **arguments):
        return Use(f"mcp__rulekeeper__{tool}", arguments)

    def load_skill(self, name):
        return Use("Skill", {"skill": name})

    async def watch(self, *steps):
        await self.run(*steps)
        records = [json.loads(line) for line in self.screen.splitlines() if line.startswith("{")]
        return "\n".join(record.get("stdout", "") for record in records)

    def delegate(self):
        task = {"description": "Help", "prompt": SUBTASK, "subagent_type": "general-purpose"}
        return [Use("Agent", task)]


class Codex(Agent):
    target, title, package = "codex", "Codex", "@openai/codex@0.177.3"
    # A person trusts a project's hooks with /hooks; this is Codex's switch for unattended runs.
    arguments = ("exec", "--sandbox", "workspace-write", "--dangerously-bypass-hook-trust", TASK)

    def set_up(self):
        settings = f"""
            model_provider = "scripted"
            check_for_update_on_startup = false
            mcp_oauth_credentials_store = "file"
            analytics.enabled = false
            features = {{plugins = false, apps = false}}
            projects."{self.checkout}".trust_level = "trusted"
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model_url}/v1"
            env_key = "MODEL_KEY"
            wire_api = "responses"
        """
        self.keep(".codex/config.toml", settings)
        return {"MODEL_KEY": "dummy"}

    async def watch(self, *steps):
        """`codex exec` prints no hook's message, so this is the interactive Codex."""
        self.model.main, self.variables["TERM"] = Script([*steps, "Finished."]), "xterm"
        async with self.in_a_terminal("--no-alt-screen", *self.arguments[1:]) as (_, screen):
            return await eventually(screen, lambda text: "Finished." in text)

    def _call(self, tool, argument):
        return Use("exec", f"text(await tools.{tool}({json.dumps(argument)}))")

    def _patch(self, lines):
        return self._call("apply_patch", f"*** Begin Patch\n{lines}\n*** End Patch")

    def read(self, name):
        return self._call("exec_command", {"cmd": f"cat {self.path(name)}"})

    def create(self, name, text):
        return self._patch(f"*** Add File: {self.path(name)}\n+{text}")

    def edit(self, name, old, new):
        return self._patch(f"*** Update File: {self.path(name)}\n@@\n-{old}\n+{new}")

    def ask_the_bot(self, tool, **arguments):
        return self._call(f"mcp__rulekeeper__{tool}", arguments)

    def load_skill(self, name):
        """Codex has no tool for it. Its list names the file, which the model then reads."""
        return self.read(f".agents/skills/{name}/SKILL.md")

    def delegate(self):
        task = {"task_name": "help", "message": SUBTASK, "fork_turns": "none"}
        wait = {"timeout_ms": 60_000}
        return [
            Use("spawn_agent", task, namespace="collaboration"),
            Use("wait_agent", wait, namespace="collaboration"),
        ]


class Gemini(Agent):
    target, title, package = "gemini", "Gemini CLI", "@google/gemini-cli@0.72.0"
    arguments = ("-p", TASK, "-m", "gemini-2.5-pro", "--approval-mode", "yolo")

    def set_up(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.keep(".gemini/settings.json", settings)
        self.keep(".gemini/trustedFolders.json", {str(self.checkout): "TRUST_FOLDER"})
        return {
            "GOOGLE_GEMINI_BASE_URL": self.model_url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_NO_RELAUNCH": 1,
        }

    def read(self, name):
        return Use("read_file", {"file_path": self.path(name)})

    def create(self, name, text):
        return Use("write_file", {"file_path": self.path(name), "content": text})

    def edit(self, name, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Change it."}
        return Use("replace", {"file_path": self.path(name), **change})

    def ask_the_bot(self, tool, **arguments):
        return Use(f"mcp_rulekeeper_{tool}", arguments)

    def load_skill(self, name):
        return Use("activate_skill", {"name": name})

    def delegate(self):
        return [Use("invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK})]

    async def watch(self, *steps):
        """With `-p` it prints each hook's message, and then a line of its log that repeats it."""
        return re.sub("Hook system message: .*", "", await super().watch(*steps))

    def handing_back(self):
        return [Use("complete_task", {"result": "Done."})]


class Copilot(Agent):
    target, title, package = "copilot", "Copilot CLI", "@github/copilot@1.0.102"
    arguments = ("-p", TASK, "--allow-all-tools", "--no-auto-update")

    def set_up(self):
        self.keep(".copilot/config.json", {"trustedFolders": [str(self.checkout)]})
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model_url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "gpt-4.1",
            "XDG_CACHE_HOME": INSTALLED / "copilot/unpacked",  # It unpacks itself at first use.
        }

    def read(self, name):
        return Use("view", {"path": self.path(name)})

    def create(self, name, text):
        return Use("create", {"path": self.path(name), "file_text": text})

    def edit(self, name, old, new):
        return Use("edit", {"path": self.path(name), "old_str": old, "new_str": new})

    def ask_the_bot(self, tool, **arguments):
        return Use(f"rulekeeper-{tool}", arguments)

    def load_skill(self, name):
        return Use("skill", {"skill": name})

    def delegate(self):
        task = {"name": "help", "description": "Help", "prompt": SUBTASK, "mode": "sync"}
        return [Use("task", task | {"agent_type": "general-purpose"})]


class Opencode(Agent):
    target, title, package = "opencode", "opencode", "opencode-ai@1.19.5"
    arguments = ("run", TASK)

    def set_up(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "models": {"model": {}},
            "options": {"baseURL": f"{self.model_url}/v1", "apiKey": "dummy"},
        }
        settings = {"model": "scripted/model", "provider": {"scripted": provider}}
        self.keep(".config/opencode/opencode.json", settings | {"share": "disabled"})
        traffic = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{name}": 1 for name in traffic} | {"npm_config_offline": "true"}

    def read(self, name):
        return Use("read", {"filePath": self.path(name)})

    def create(self, name, text):
        return Use("write", {"filePath": self.path(name), "content": text})

    def edit(self, name, old, new):
        return Use("edit", {"filePath": self.path(name), "oldString": old, "newString": new})

    def ask_the_bot(self, tool, **arguments):
        return Use(f"rulekeeper_{tool}", arguments)

    def load_skill(self, name):
        return Use("skill", {"name": name})


AGENTS = (Claude, Codex, Gemini, Copilot, Opencode)
