"""Spares the forge work that the bot cannot see, and that would double the suite's time."""

import json
import os
import re
import urllib.request
from contextlib import contextmanager
from urllib.parse import parse_qs, urlencode, urlsplit

from bot.base.local.forge_server import throwaway_forge
from tests.support.people import post_as, register_people

FORGE_BINARY = os.environ.get("RULEKEEPER_TEST_FORGE")
OAUTH_CONFIG = """\
[oauth2]
ACCESS_TOKEN_EXPIRATION_TIME = 86400
"""
# After each push the forge would count languages, look for a licence and notify its watchers.
IDLE_QUEUES = "".join(
    f"[queue.{name}]\nTYPE = dummy\n"
    for name in ("repo_stats_update", "repo_license_updater", "notification-service")
)
# For a push of its own, the forge's hook starts up only to return at once.
HOOK = """\
#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] || [ ! -e {own} ] || GOGC=off GOMAXPROCS=1 exec {own}
"""
# Gitea's hook is the whole program, started to make one call to the server. For a plain push curl
# makes that call; anything else, and every refusal, goes to the real hook.
CURL_HOOK = """\
#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] || [ ! -e {own} ] && exit 0
refs=$(cat); set -- $refs
[ $# = 3 ] && [ "${{GIT_PUSH_OPTION_COUNT:-0}}" = 0 ] && curl -sf -o /dev/null --noproxy '*' \\
  -H 'X-Gitea-Internal-Auth: Bearer {token}' -H 'Content-Type: application/json' --data @- \\
  "{url}/$GITEA_REPO_USER_NAME/$GITEA_REPO_NAME" <<END && exit 0
{{"OldCommitIDs": ["$1"], "NewCommitIDs": ["$2"], "RefFullNames": ["$3"],
"UserID": $GITEA_PUSHER_ID, "UserName": "$GITEA_PUSHER_NAME",
"PullRequestID": ${{GITEA_PR_ID:-0}}, "PushTrigger": "$GITEA_PUSH_TRIGGER",
"GitObjectDirectory": "$GIT_OBJECT_DIRECTORY", "GitQuarantinePath": "$GIT_QUARANTINE_PATH",
"GitAlternativeObjectDirectories": "$GIT_ALTERNATE_OBJECT_DIRECTORIES"}}
END
echo "$refs" | {own}
"""
NO_HOUSEKEEPING = """\
[core]
fsync = none
[init]
templateDir =
[receive]
autogc = false
[maintenance]
auto = false
[fetch]
writeCommitGraph = false
"""


@contextmanager
def quick_forge(folder, more_config=""):
    with throwaway_forge(folder, more_config=OAUTH_CONFIG + IDLE_QUEUES + more_config) as server:
        lighten_git(server.folder)
        if not FORGE_BINARY:
            hook_by_curl(server)
        yield server


def quick_people(server):
    return register_people(server) if FORGE_BINARY else register_people(server, oauth_token)


def lighten_git(folder):
    """Leaves out the update hook, which only guards `refs/pull/` against people's pushes."""
    hooks = folder / "hooks"
    hooks.mkdir()
    central = folder / "data/home/hooks"  # Forgejo 16 has one set for all repositories.
    originals = central if central.exists() else "hooks"
    for own in ("pre-receive.d/gitea", "post-receive.d/gitea", "proc-receive"):
        hook = hooks / own.removesuffix(".d/gitea")
        hook.write_text(HOOK.format(own=f"{originals}/{own}"))
        hook.chmod(0o755)
    with (folder / "data/home/.gitconfig").open("a") as config:
        config.write(f"[core]\nhooksPath = {hooks}\n{NO_HOUSEKEEPING}")


def hook_by_curl(server):
    """Shorten the two hooks of every push. It knows the internal routes of Gitea 1.25."""
    (token,) = re.findall(r"INTERNAL_TOKEN *= *(\S+)", (server.folder / "app.ini").read_text())
    for name in ("pre-receive", "post-receive"):
        own, url = f"hooks/{name}.d/gitea", f"{server.url}/api/internal/hook/{name}"
        (server.folder / "hooks" / name).write_text(CURL_HOOK.format(own=own, url=url, token=token))


def oauth_token(server, login, scopes):
    """Gitea 1.25 hashes a personal token anew on every call, and an OAuth token spares it that."""
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())

    def visit(path, **form):
        with browser.open(server.url + path, urlencode(form).encode() or None) as page:
            return page.url, page.read().decode()

    back = f"{server.url}/api/v1/version"
    wanted = {"name": "tests", "redirect_uris": [back], "confidential_client": True}
    app = post_as(login, server, "/api/v1/user/applications/oauth2", wanted)
    client = {"client_id": app["client_id"], "redirect_uri": back}
    asked = client | {"response_type": "code", "state": "tests", "scope": " ".join(scopes)}

    visit("/user/login", user_name=login, password=server.password)
    _, consent = visit(f"/login/oauth/authorize?{urlencode(asked)}")
    guard = dict(re.findall(r'name="(_csrf)" value="(.*?)"', consent))
    landed, _ = visit("/login/oauth/grant", granted="true", **asked, **guard)
    (code,) = parse_qs(urlsplit(landed).query)["code"]
    proof = {"grant_type": "authorization_code", "client_secret": app["client_secret"]}
    _, tokens = visit("/login/oauth/access_token", code=code, **client, **proof)
    return json.loads(tokens)["access_token"]
