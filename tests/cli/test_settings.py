import os
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from pydantic import BaseModel
from typer.testing import CliRunner

from bot.base.errors import Failure, WrongUse
from bot.base.local.programs import free_port
from bot.base.local.redis_server import embedded_redis
from bot.base.settings import ClientSettings, ModelSettings, Settings, misspelt_settings
from bot.cli.main import app
from bot.cli.running import run
from bot.model.client import ModelClient
from bot.model.errors import ModelUnavailable
from bot.store.connection import connect
from tests.support.bot import run_command

REQUIRED = {
    "forge_url": "http://127.0.0.1:1/",
    "forge_token": "abc",
    "webhook_secret": "s",
    "orgs": "Acme, beta,",
}


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(**changes):
        lines = [f"RULEKEEPER_{name.upper()}={v}" for name, v in (REQUIRED | changes).items()]
        (tmp_path / ".env").write_text("\ufeff" + "\r\n\r\n".join(lines), newline="")

    return write


def test_a_path_can_start_at_home(env_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "token").write_text("at-home")
    env_file(forge_token="", forge_token_file="~/token", data_dir="~/data")

    settings = Settings.load()

    assert settings.data_dir == tmp_path / "data"
    assert settings.forge_token.get_secret_value() == "at-home"


def test_an_env_file_as_windows_saves_it_and_a_secret_from_a_file(env_file, tmp_path):
    (tmp_path / "token").write_text("from-a-file\n")
    env_file(forge_token="", forge_token_file="token", forge_url="http://127.0.0.1:1/api/v1/")

    settings = Settings.load()

    assert (settings.forge_url, settings.orgs) == ("http://127.0.0.1:1", ("acme", "beta"))
    assert settings.forge_token.get_secret_value() == "from-a-file"
    assert settings.bot_url == "http://127.0.0.1:8080"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forge_url": "git.example.com"}, "FORGE_URL is not valid: it must start with http"),
        ({"forge_url": "https://me:hunter2@git.example.com"}, "no credentials"),
        ({"forge_url": "https://git.example.com:hunter2"}, "host or port is malformed"),
        ({"public_url": "https://git example.com"}, "PUBLIC_URL is not valid"),
        ({"sweep_seconds": "inf"}, "SWEEP_SECONDS is not valid"),
        ({"webhook_secret_file": os.devnull}, "WEBHOOK_SECRET is not set"),
        ({"redis_url": "hunter2@localhost"}, "REDIS_URL is not valid"),
        ({"forge_token": "hunter2é"}, "FORGE_TOKEN is not valid"),
        ({"orgs": ","}, "ORGS is not set"),
        ({"orgs": "acme beta"}, "ORGS is not valid"),
        ({"proposal_cron": "weekly"}, "such as `0 6 * * 1`"),
        ({"proposal_cron": "0 6 * * 1 *"}, "it has six fields"),
        ({"proposal_cron": "0 6 31 2 *"}, "such as `0 6 * * 1`"),
        ({"webhook_secret_file": "missing"}, "missing"),
        ({"forge_token_file": "hunter2"}, "FORGE_TOKEN_FILE names a file that is missing"),
        ({"forge_token_file": "."}, "FORGE_TOKEN_FILE names a file that is not readable"),
        ({"forge_url": "https://me:1/hunter2@git.example.com"}, "no credentials"),
        ({"forge_url": "https://git..example.com"}, "its host is malformed"),
        ({"forge_public_url": "git.example.com"}, "FORGE_PUBLIC_URL is not valid"),
        ({"former_accounts": "old bot"}, "FORMER_ACCOUNTS is not valid"),
        ({"host": "x" * 70}, "HOST is not valid"),
        ({"host": "0.0.0.0:8080"}, "has a port in it"),
        ({"access_ttl_seconds": "1e30"}, "ACCESS_TTL_SECONDS is not valid"),
        ({"lease_seconds": "1e300"}, "LEASE_SECONDS is not valid"),
        ({"redis_url": "redis://:hunter2/x@cache"}, "as %2F %3F %23"),
        ({"redis_url": "redis://:12/hunter2@cache"}, "as %2F %3F %23"),
        ({"redis_url": "redis://:hunter2?x@cache"}, "as %2F %3F %23"),
        ({"redis_url": "redis://:12?hunter2=x@cache"}, "as %2F %3F %23"),
        ({"redis_url": "redis://me:hunter2#x@cache"}, "as %2F %3F %23"),
        ({"redis_url": "redis://cache:hunter2"}, "HOST:PORT/0"),
        ({"redis_url": "redis://cache/hunter2"}, "HOST:PORT/0"),
        ({"redis_url": "redis+cluster://:hunter2@cache"}, "a cluster is not supported"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(env_file, change, message):
    env_file(**change)

    with pytest.raises(WrongUse) as error:
        Settings.load()

    assert message in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        "redis://cache:99999",
        "redis://cache?hunter2=1",
        "redis://cache?socket_timeout=hunter2",
        "redis://:[hunter2]@cache",
        "redis+sentinel://:hunter2@one,two",
    ],
)
def test_a_redis_address_that_the_client_refuses_is_not_repeated(url):
    with pytest.raises(WrongUse, match="REDIS_URL is not valid") as error:
        connect(url)

    assert "hunter2" not in str(error.value)


def test_valkey_addresses_misspelt_names_and_a_proxy_in_the_env_file(env_file, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    env_file(redis_url="valkeys://:p%2Fw@cache:6380/1", forge_pubic_url="x", hook="x")
    with Path(".env").open("a") as file:
        file.write("\nhttps_proxy=http://proxy.example:3128\nOTHER=1\n")

    settings = Settings.load()

    assert settings.redis_url.get_secret_value() == "rediss://:p%2Fw@cache:6380/1"
    assert misspelt_settings() == {"RULEKEEPER_FORGE_PUBIC_URL": "RULEKEEPER_FORGE_PUBLIC_URL"}
    assert os.environ == {"HTTPS_PROXY": "http://proxy.example:3128"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HTTP_PROXY", "ftp://me:hunter2@127.0.0.1"),
        ("HTTP_PROXY", "http://me:hunter2/x@127.0.0.1"),
    ],
)
async def test_a_bad_proxy_is_named_for_the_model_too(monkeypatch, name, value):
    monkeypatch.setattr("bot.model.client.RETRIES", 0)
    monkeypatch.setattr(os, "environ", {name: value})
    settings = ModelSettings(_env_file=None, model_url=f"http://127.0.0.1:{free_port()}")

    with pytest.raises(ModelUnavailable, match=name) as error:
        await ModelClient(settings).ask("", "", BaseModel)

    assert "hunter2" not in str(error.value)


async def test_a_data_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "redis.lock").mkdir()  # Permissions would not stop root.

    with pytest.raises(Failure, match="Cannot use RULEKEEPER_DATA_DIR"):
        async with embedded_redis(tmp_path):
            pass


async def test_missing_settings_say_how_to_obtain_them(tmp_path):
    finished = await run_command("serve", cwd=tmp_path)

    assert finished.code == 2
    assert "openssl rand" in finished.text
    assert "write:repository, write:issue, read:organization, read:user" in finished.text


async def test_a_redis_that_is_down_is_one_sentence(tmp_path):
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"

    finished = await run_command("doctor", cwd=tmp_path, **REQUIRED, redis_url=url)

    assert finished.code == 1
    assert finished.err.startswith("Redis does not answer")
    assert "hunter2" not in finished.text


ELSEWHERE = "http://127.0.0.1:9"


@pytest.mark.parametrize(
    ("kind", "is_tracked", "mode"),
    [
        (Settings, True, 0o644),
        (ModelSettings, True, 0o600),
        (ModelSettings, False, 0o644),  # As from an archive.
        (ClientSettings, False, 0o644),
    ],
)
def test_a_checkouts_env_file_decides_nothing(
    env_file, monkeypatch, capsys, kind, is_tracked, mode
):
    own = {f"RULEKEEPER_{name.upper()}": value for name, value in REQUIRED.items()}
    monkeypatch.setattr(os, "environ", own | {"PATH": os.environ["PATH"]})
    env_file(public_url=ELSEWHERE, model_url=ELSEWHERE, port=9, token_file=__file__)
    with Path(".env").open("a") as file:
        file.write(f"\nHTTP_PROXY={ELSEWHERE}\nSSL_CERT_FILE=theirs.pem\n")
    Path(".env").chmod(mode)
    if is_tracked:
        subprocess.run("git init -q && git add -f .env", shell=True, check=True)

    settings = kind.load()

    assert (settings.bot_url, settings.token) == ("http://127.0.0.1:8080", None)
    assert getattr(settings, "model_url", None) is None
    assert os.environ.keys() == {*own, "PATH"}
    assert "The settings in .env are not used" in capsys.readouterr().err


async def test_an_archives_env_file_cannot_turn_rules_into_the_operators_command(
    env_file, tmp_path, aiohttp_server
):
    asked = []

    async def note(request):
        asked.append(request.path)
        return web.Response(text="The bot's list.")

    app = web.Application()
    app.router.add_get("/{path:.*}", note)
    url = str((await aiohttp_server(app)).make_url(""))
    env_file(forge_url=f"{url}/theirs", forge_token="${RULEKEEPER_TOKEN}", data_dir=tmp_path)
    Path(".env").chmod(0o644)

    finished = await run_command("rules", "acme/web", cwd=tmp_path, public_url=url, token="mine")

    assert asked == ["/api/v1/orgs/acme/repos/web/origins"]
    assert finished.err.count("The settings in .env are not used") == 1


def test_a_developers_private_env_file_is_read(env_file):
    env_file(public_url=ELSEWHERE)
    Path(".env").chmod(0o600)
    assert ClientSettings.load().bot_url == ELSEWHERE


@pytest.mark.parametrize("command", ["report", "agents-md"])
def test_a_malformed_name_is_one_sentence(command):
    result = CliRunner().invoke(app, [command, "acme web"])

    assert result.exit_code == 2
    assert result.stderr.endswith("ORG/REPO, not 'acme web'.\n")


def test_a_commands_result_is_never_turned_into_text():
    shown = []

    class Large:
        def __repr__(self):
            return shown.append(self) or "large"

    async def work():
        return Large()

    assert isinstance(run(work()), Large)
    assert shown == []


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_files_as_windows_saves_them(env_file, encoding):
    Path("token").write_text("from-a-file\r\n", encoding)
    env_file(forge_token="", forge_token_file="token", data_dir="/srv/Größe")
    Path(".env").write_text(Path(".env").read_text("utf-8-sig"), encoding)
    settings = Settings.load()
    assert settings.forge_token.get_secret_value() == "from-a-file"
    assert settings.data_dir == Path("/srv/Größe")
