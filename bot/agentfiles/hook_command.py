"""The shell command that every hook runs. It stands in the settings, so trust in them covers it."""

from dataclasses import dataclass

from bot.rules.native import CLAUDE, COPILOT

TIMEOUT_SECONDS = 4
PAUSE_MINUTES = 5
REFUSED = (
    "Rulekeeper refused RULEKEEPER_TOKEN, so its hooks give no rules and guard nothing. "
    "Set a forge token that may read this repository."
)
_STRING = r'"([^"\\]|\\.)+'


@dataclass(frozen=True)
class HookCommand:
    message: str  # What comes before an agent's own words in the client's transcript.
    instead_of_agents_md: str = ""  # Files that the client reads in its place.
    rules_folder: str = ""
    transcript: str = '"$(field transcript_path)"'
    project: str = "."
    complaints: str = "&2"  # Where curl says what went wrong.
    event_filter: str = "cat"
    notice: str = '{"systemMessage": "%s"}'

    def calling(self, address: str) -> str:
        """`address` is a word of shell.

        No variable holds the token: Gemini CLI would fill it in, and then print and save it.
        Every way out has status 0, since Copilot CLI takes any other for a denial.
        """
        files = f"AGENTS.md {self.instead_of_agents_md}".strip()
        rule_files = (
            f"  echo X-Rule-Files: $(ls {self.rules_folder} "
            "| grep -o '^rulekeeper-[a-z0-9-]*' | head -n 120)"
        )
        lines = [
            "printenv RULEKEEPER_TOKEN | grep -q . || exit 0",
            f"exec 3>{self.complaints} 2>/dev/null",
            "event=$(mktemp) || exit 0; trap 'rm \"$event\"' EXIT",
            f'url={address}; {self.event_filter} >"$event"',
            r"""field() { grep -oiE "\"$1\": ?\"[^\"]*" "$event" | cut -d'"' -f4; }""",
            'mark=$(dirname "$event")/rulekeeper-$({ echo "$url"; field "session_?id"; '
            "printenv RULEKEEPER_TOKEN; } | cksum | tr -d ' ')",
            f'find "$mark.slow" -mmin -{PAUSE_MINUTES} | grep -q . && exit 0',
            "reply=$({ printenv RULEKEEPER_TOKEN | sed 's/^/Authorization: Bearer /'",
            f"  tail -n 30 {self.transcript} | grep -oE '{self.message}{_STRING}' | tail -n 3 "
            "| cut -b -2000 | sed 's/^/X-Said: /'",
            f"  printf 'X-Project-Dir: %s\\n' {self._project_name}",
            f'  cd {self.project} && root=$(git rev-parse --show-toplevel) && cd "$root" || exit',
            "  { printf 'worktree %s\\n' \"$root\"; git worktree list --porcelain; } "
            "| sed -n 's/^worktree /X-Checkout: /p' | head -n 50",
            f"  for file in {files}; do test -f $file && echo X-Instructions: $file $(grep -oE "
            "'^(digest|targets): [a-z0-9:, ]+|^@[./]*AGENTS.md' $file); done",
            *[rule_files] * bool(self.rules_folder),
            f"}} | curl -sS -m {TIMEOUT_SECONDS} -w '%{{http_code}}' -H @- "
            '--data-binary "@$event" "$url" 2>&3)',
            "case $?:$reply in",
            '  0:{*200) printf %s "${reply%200}";;',
            f"  0:*40[134]) mkdir \"$mark\" && echo '{self.notice % REFUSED}';;",
            '  28:*) touch "$mark.slow";;',
            "esac; exit 0",
        ]
        return "\n".join(lines)

    @property
    def _project_name(self) -> str:
        return '"$(pwd)"' if self.project == "." else self.project


COMMANDS = {
    "claude-code": HookCommand(
        message=r'"role":"assistant","content":\[\{"type":"text","text":',
        instead_of_agents_md="CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md",
        rules_folder=CLAUDE.folder,
        project='"$CLAUDE_PROJECT_DIR"',
    ),
    "codex": HookCommand(
        message=r'"role":"assistant","content":\[\{"type":"output_text","text":',
        instead_of_agents_md="AGENTS.override.md",
    ),
    "copilot": HookCommand(
        message='"assistant.message","data":[^]]*"content":',
        rules_folder=COPILOT.folder,
        transcript=(
            '"${COPILOT_HOME:-$HOME/.copilot}/session-state/$(field session_id)/events.jsonl"'
        ),
        notice='{"type": "progress", "message": "%s"}',
    ),
    "gemini": HookCommand(
        message='"type":"gemini","content":',
        instead_of_agents_md="GEMINI.md",
        complaints="/dev/null",  # It would show curl's complaint at every event.
        event_filter="""sed 's/,"tool_response":.*/}/'""",  # The text of a file that was read.
    ),
}
