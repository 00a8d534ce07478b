#!/bin/sh
# Rulekeeper generates this script, and the coding agents' hooks run it. It sends the agent's event
# to the Rulekeeper bot at the address in its first argument, and prints the bot's reply.
# The settings that call it hold its hash, so an edited copy is not run.
#
# Every way out has status 0, since Copilot CLI takes any other for a denial.
url=$1
wait_seconds=${2:-4}
pause_minutes=5

printenv RULEKEEPER_TOKEN | grep -q . || exit 0
exec 3>&2 2>/dev/null # Only curl may complain.
event=$(mktemp) || exit 0
trap 'rm "$event"' EXIT
cat >"$event"

# Prints a text field of the event.
field() {
  grep -oiE "\"$1\": ?\"[^\"]*" "$event" | head -n 1 | cut -d'"' -f4
}

# Some editors run a hook for every tool. Only those that work on files concern the bot.
case ${url##*/}:$(field 'tool_?name') in
  *: | *:Read | *:Write | *:Edit | *:MultiEdit | *:NotebookEdit | *:apply_patch) ;;
  *:read_file | *:create_file | *:insert_edit_into_file | *:edit_notebook_file) ;;
  *:replace_string_in_file | *:multi_replace_string_in_file) ;;
  codex:Bash | gemini:write_file | gemini:replace | gemini:invoke_agent) ;;
  *) exit 0 ;;
esac

# What differs between the clients.
project=$PWD
transcript=$(field transcript_path)
notice='{"systemMessage": "%s"}\n'
instruction_files=AGENTS.md
rules_folder=
case ${url##*/} in
  claude-code)
    project=${CLAUDE_PROJECT_DIR:-$PWD}
    before_words='"role":"assistant","content":\[\{"type":"text","text":'
    instruction_files='AGENTS.md CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md'
    rules_folder=.claude/rules
    ;;
  codex)
    before_words='"role":"assistant","content":\[\{"type":"output_text","text":'
    instruction_files='AGENTS.md AGENTS.override.md'
    ;;
  copilot)
    transcript=${COPILOT_HOME:-$HOME/.copilot}/session-state/$(field session_id)/events.jsonl
    [ "$(field hook_event_name)" = Stop ] && sleep 0.3 # It writes its last message a moment late.
    notice='{"type": "progress", "message": "%s"}\n'
    before_words='"assistant.message","data":[^]]*"content":'
    instruction_files='AGENTS.md .github/copilot-instructions.md'
    rules_folder=.github/instructions
    ;;
  gemini)
    before_words='"type":"gemini","content":'
    instruction_files='AGENTS.md GEMINI.md'
    exec 3>/dev/null # It would show curl's complaint at every event.
    # The text of a file that was read stays on this computer.
    shortened=$(sed 's/,"tool_response":.*/}/' "$event") && printf '%s' "$shortened" >"$event"
    ;;
esac

# The token reaches curl through a pipe, so that no list of processes shows it.
headers() {
  printenv RULEKEEPER_TOKEN | sed 's/^/Authorization: Bearer /'

  # The agent's last three messages, for the team's triggers.
  tail -n 30 "$transcript" | grep -oE "$before_words"'"([^"\\]|\\.)+' |
    tail -n 3 | cut -b -2000 | sed 's/^/X-Said: /'

  # Where the checkout is, so that paths count from its root.
  printf 'X-Project-Dir: %s\n' "$project"
  cd "$project" && root=$(git rev-parse --show-toplevel) && cd "$root" || return
  printf 'X-Checkout: %s\n' "$root"
  git worktree list --porcelain | sed -n 's/^worktree /X-Checkout: /p' | head -n 49

  # Which rules the agent loads from the checkout, so that none comes twice.
  for file in $instruction_files; do
    test -f "$file" || continue
    version=$(grep -oE '^(digest|targets): [a-z0-9:, ]+|^@[./]*AGENTS.md' "$file")
    end=$(grep -b fremforge:team-rules:end "$file" | cut -d: -f1 | tail -n 1)
    echo X-Instructions: "$file" $version ${end:+end: $end}
  done
  echo X-Rule-Files: $(ls "$rules_folder" | grep -o '^rulekeeper-[a-z0-9-]*' | head -n 120)
}

# Files with this name remember, for one session, that the bot was slow or refused the token.
session=$({ echo "$url"; field 'session_?id'; printenv RULEKEEPER_TOKEN; } | cksum | tr -d ' ')
mark=$(dirname "$event")/rulekeeper-$session
find "$mark.slow" -mmin -$pause_minutes | grep -q . && exit 0

reply=$(headers | curl -sS -m "$wait_seconds" -w '%{http_code}' -H @- --data-binary "@$event" "$url" 2>&3)
case $?:$reply in
  0:{*200)
    printf %s "${reply%200}"
    ;;
  0:*40[134])
    mkdir "$mark" && printf "$notice" "Rulekeeper refused RULEKEEPER_TOKEN, so its hooks give no \
rules and guard nothing. Set a forge token that may read this repository."
    ;;
  28:*) # It timed out.
    touch "$mark.slow"
    ;;
esac
exit 0
