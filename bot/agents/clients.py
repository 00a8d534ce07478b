"""Translates each client's hook events into steps, and the bot's answers into its replies."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from bot.changes.unified import DiffLine, FileDiff, Hunk
from bot.rules.config import Target

MAX_CHARACTERS = 10_000  # Of more, the model gets only a preview.
MAX_PATH_LENGTH = 4096
MAX_LINES = 10_000  # Of one edit; the rest counts as one line.
MAX_FILES = 200  # Of a patch or a shell command; further ones are not looked at.

# An escaped backslash or a whole character, else half of one.
_HALF = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_PATCHED = re.compile(
    r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.{1,500})", re.MULTILINE
)
_ADDED = re.compile(r"^\+(.*)", re.MULTILINE)
_WORD = re.compile(r"""[^\s"'`;|&<>=]+""")


def mend_characters(body: bytes) -> bytes:
    """JavaScript can cut an emoji in two, and then writes JSON that strict parsers refuse."""
    if b"\\ud" not in body:
        return body
    return _HALF.sub(lambda escape: escape[1] or rb"\ufffd", body)


class HookEvent(BaseModel):
    """A hook's input, in any of the clients. Other fields and events are accepted and ignored."""

    hook_event_name: str
    session_id: str = Field(min_length=1, max_length=200)
    agent_id: str | None = Field(None, max_length=200)  # Set within a subagent.
    agent_type: str | None = None
    cwd: str = Field("", max_length=MAX_PATH_LENGTH)
    source: str | None = None
    tool_name: str | None = None
    tool_input: Any = None
    last_assistant_message: str = ""
    prompt_response: str = ""  # Gemini CLI's name for it.
    stop_hook_active: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_copilot(cls, fields: Any) -> Any:
        """Copilot's subagents have session ids of their own, and some of its events no name."""
        if not isinstance(fields, dict):
            return fields
        name = "SubagentStart" if "agentName" in fields else fields.get("hookEventName")
        start = {"hook_event_name": name} if name else {}
        session = fields.get("parent_agent_id") or fields.get("sessionId")
        return start | fields | ({"session_id": session} if session else {})


_TEXT_FIELDS = (
    *("content", "new_string", "new_source", "file_text", "new_str"),
    *("newString", "newCode", "code"),  # In VS Code.
)


class _FileEdit(BaseModel):
    path: str | None = Field(
        None,
        max_length=MAX_PATH_LENGTH,
        validation_alias=AliasChoices("file_path", "notebook_path", "path", "filePath"),
    )
    text: str | list[str] | None = Field(None, validation_alias=AliasChoices(*_TEXT_FIELDS))
    old: str | None = Field(
        None, validation_alias=AliasChoices("old_string", "old_str", "oldString")
    )


class ToolInput(_FileEdit):
    """The input of any tool that reads or changes files."""

    edits: list[_FileEdit] = Field([], validation_alias=AliasChoices("edits", "replacements"))
    # A shell command or a patch.
    command: str = Field("", validation_alias=AliasChoices("command", "input", "patch"))


class _Output(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )


class EventOutput(_Output):
    hook_event_name: str
    additional_context: str | None = None
    # Never `allow`, which would skip the user's own permission prompt.
    permission_decision: Literal["deny"] | None = None
    permission_decision_reason: str | None = None


class HookReply(_Output):
    hook_specific_output: EventOutput | None = None
    additional_context: str | None = None
    decision: Literal["block", "deny"] | None = None
    reason: str | None = None


Moment = Literal["start", "prompt", "tool", "handover", "compaction", "stop", "other"]


@dataclass(frozen=True)
class Step:
    """What an agent is doing, in words that are the same for every client."""

    moment: Moment
    session: str
    subagent: str = ""
    cwd: str = ""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    text: str = ""  # What it writes into files, or says at its stop.
    changes: tuple[FileDiff, ...] = ()  # The lines that it writes, numbered from 1.
    can_deny: bool = True
    can_add_context: bool = True
    lost_its_context: bool = False
    skips_instructions: bool = False  # A subagent that does not load AGENTS.md.


@dataclass(frozen=True)
class HookAnswer:
    context: str = ""  # At a stop, it makes the agent go on.
    denial: str = ""


_MOMENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "SubagentStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "tool",
    "PreCompact": "compaction",
    "Stop": "stop",
    "SubagentStop": "stop",
}


@dataclass(frozen=True)
class Client:
    """Claude Code's protocol, from which the others depart."""

    target: Target
    tools: Mapping[str, Literal["read", "write", "shell", "delegate"]]
    moments: Mapping[str, Moment] = field(default_factory=_MOMENTS.copy)
    bare_subagents: tuple[str, ...] = ()
    # How it is told to go on at a stop. With `deny`, that is how a tool is denied too.
    decision: Literal["block", "deny"] | None = None

    def step(self, event: HookEvent) -> Step:
        """Raises `ValidationError` for a tool's input that cannot be read."""
        name = event.hook_event_name
        moment = self.moments.get(name, "other")
        step = Step(moment, event.session_id, event.agent_id or "", event.cwd)
        # Gemini CLI takes a denial before a tool runs, and context only afterwards.
        step = replace(step, can_deny=name != "AfterTool", can_add_context=name != "BeforeTool")
        use = self.tools.get(event.tool_name or "")
        match moment:
            case "start":
                lost, bare = event.source in ("compact", "clear"), self.bare_subagents
                return replace(
                    step, lost_its_context=lost, skips_instructions=event.agent_type in bare
                )
            # Guidance at a stop makes the agent go on, so the stop that follows must get none.
            case "stop" if event.stop_hook_active:
                return replace(step, moment="other")
            case "stop":
                return replace(step, text=event.last_assistant_message or event.prompt_response)
            case "tool" if use == "delegate":
                return replace(step, moment="handover")
            case "tool" if use:
                return _with_files(step, use, event.tool_input)
        return step

    def reply(self, event: HookEvent, step: Step, answer: HookAnswer) -> HookReply:
        if answer == HookAnswer():
            return HookReply()
        if self.decision and (step.moment == "stop" or (answer.denial and self.decision == "deny")):
            return HookReply(decision=self.decision, reason=answer.denial or answer.context)
        output = EventOutput(
            hook_event_name=event.hook_event_name,
            additional_context=answer.context or None,
            permission_decision="deny" if answer.denial else None,
            permission_decision_reason=answer.denial or None,
        )
        # Copilot CLI reads context at the top of a reply, and Copilot in VS Code in its inner part.
        on_top = output.additional_context if self.target == "copilot" else None
        return HookReply(hook_specific_output=output, additional_context=on_top)


def _with_files(step: Step, use: str, given: Any) -> Step:
    tool = ToolInput.model_validate({"command": given} if isinstance(given, str) else given)
    edits = (tool, *tool.edits)
    named = tuple(dict.fromkeys(edit.path for edit in edits if edit.path))[:MAX_FILES]
    if use == "read" or (named and tool.command == "view"):
        return replace(step, reads=named)
    if patch := _patch(tool.command):
        added = "\n".join(_ADDED.findall(tool.command[-MAX_CHARACTERS:]))
        return replace(step, writes=tuple(file.path for file in patch), text=added, changes=patch)
    if use == "shell":  # Codex has no other way to read a file.
        words = _WORD.findall(tool.command[:MAX_PATH_LENGTH])
        files = [word for word in words if re.search(r"[./\\]\w", word) and "://" not in word]
        return replace(step, reads=tuple(files[:MAX_FILES]))
    texts = ["\n".join(e.text) if isinstance(e.text, list) else e.text for e in edits]
    changes = []
    for edit, text in zip(edits[:MAX_FILES], texts, strict=False):
        if text and (path := edit.path or tool.path):
            kept = set((edit.old or "").split("\n"))
            signed = [(" " if line in kept else "+") + line for line in text.split("\n", MAX_LINES)]
            changes.append(_change(path, signed))
    return replace(step, writes=named, text="\n".join(filter(None, texts)), changes=(*changes,))


def _patch(command: str) -> tuple[FileDiff, ...]:
    _, *parts = _PATCHED.split(command, MAX_FILES)
    files = zip(parts[::2], parts[1::2], strict=True)
    return tuple(_change(path.strip(), lines.split("\n", MAX_LINES)) for path, lines in files)


def _change(path: str, signed: list[str]) -> FileDiff:
    new = enumerate((line for line in signed if line.startswith(("+", " "))), 1)
    return FileDiff(path, hunks=[Hunk("", tuple(DiffLine(s[0], n, s[1:]) for n, s in new))])


_FILE_TOOLS: dict[str, Literal["read", "write"]] = {
    "Read": "read",
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "write"),
    # Copilot in VS Code runs Copilot's hooks and Claude Code's, with tools of its own.
    "read_file": "read",
    **dict.fromkeys(("create_file", "insert_edit_into_file", "edit_notebook_file"), "write"),
    **dict.fromkeys(("replace_string_in_file", "multi_replace_string_in_file"), "write"),
    "apply_patch": "write",
}

# By the last part of the hook's address.
CLIENTS = {
    "claude-code": Client("claude", _FILE_TOOLS, bare_subagents=("Explore", "Plan")),
    "codex": Client("codex", {"Bash": "shell", "apply_patch": "write"}, decision="block"),
    "copilot": Client("copilot", _FILE_TOOLS, decision="block"),
    "gemini": Client(
        "gemini",
        {
            "read_file": "read",
            "write_file": "write",
            "replace": "write",
            "invoke_agent": "delegate",
        },
        {
            "SessionStart": "start",
            "BeforeAgent": "prompt",
            "BeforeTool": "tool",
            "AfterTool": "tool",
            "AfterAgent": "stop",
        },
        decision="deny",
    ),
}
