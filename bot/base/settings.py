"""Settings, from the environment, secret files and `.env` in the working folder.

Settings say where tokens, keys and code are sent. Anyone who can open a pull request can put a
`.env` into a checkout, so the file counts only if it cannot have come that way.
"""

import os
import re
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from io import StringIO
from ipaddress import IPv6Address
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from cronsim import CronSim, CronSimError
from dotenv import dotenv_values
from platformdirs import user_data_path
from pydantic import AfterValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from yarl import URL

from bot.base.decoding import to_text
from bot.base.errors import WrongUse

PREFIX = "RULEKEEPER_"
BOT_SCOPES = ("write:repository", "write:issue", "read:organization", "read:user")
OWNER_SCOPES = ("write:organization", "write:repository", "write:issue")
USER_SCOPES = ("write:user", *OWNER_SCOPES[1:])  # The same, for a personal account.
A_YEAR = 365 * 86_400
SECRETS = ("forge_token", "webhook_secret", "model_key", "owner_token", "token", "redis_url")
# Libraries read these from the environment, so those in `.env` are passed on to it.
NETWORK_VARIABLES = {"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}
HOW_TO_OBTAIN = {
    "forge_url": "Use the address at which you open the forge, such as https://git.example.com.",
    "forge_token": (
        "Register an ordinary account for the bot, sign in as it, and make a token under "
        f"Settings > Applications with the scopes {', '.join(BOT_SCOPES)}."
    ),
    "webhook_secret": "Make one up, for example with `openssl rand -hex 32`.",
    "orgs": "List the organisations or users to serve, separated by commas.",
    "owner_token": (
        "As an owner of the organisation, make a token under Settings > Applications with the "
        f"scopes {', '.join(OWNER_SCOPES)}. For a personal account, make it as that user, with "
        "write:user as the first scope. It is not stored, so you can delete it afterwards."
    ),
    "token": (
        "Make a token for your own account under Settings > Applications, with the scope "
        "read:repository (write:repository to merge)."
    ),
}

ENV_FILE = Path(".env")


def _host(name: str) -> str:
    name = name.strip()
    with suppress(ValueError):
        if IPv6Address(name) if ":" in name else re.fullmatch(rb"[\w.-]+", name.encode("idna")):
            return name
    raise ValueError("its host is malformed, or has a port in it")


def _redis_address(secret: SecretStr) -> SecretStr:
    url = re.sub(r"^valkey", "redis", secret.get_secret_value().strip())
    parts = re.fullmatch(r"(rediss?(?:\+sentinel)?|unix)://([^/?#]*)([^?]*)(.*)", url)
    if parts is None:
        raise ValueError(
            "it must start with redis://, rediss://, valkey://, redis+sentinel:// or unix://; "
            "a cluster is not supported"
        )
    scheme, authority, path, query = parts.groups()
    # An unescaped password would partly be taken for the host, and appear in messages.
    is_cut = "@" in path or "@" in re.sub(r"(password|username)=[^&]*", "", query)
    has_database = "+" in scheme or re.fullmatch(r"/?\d*/?", path)
    has_host = re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?(,.*)?", authority.rpartition("@")[2])
    if scheme != "unix" and (is_cut or not has_database or not has_host):
        raise ValueError("use redis://:PASSWORD@HOST:PORT/0, and write / ? # as %2F %3F %23")
    return SecretStr(url)


def _web_address(url: str) -> str:
    try:
        parts = URL(url.strip())
    except ValueError:  # Its own message can repeat a password.
        raise ValueError("its host or port is malformed") from None
    if parts.scheme not in ("http", "https") or not parts.raw_host:
        raise ValueError("it must start with http:// or https://")
    # Not `parts.user`: a / in a password hides it from the parser.
    if re.search("[@?# ]", url.strip()) or not url.strip().isprintable():
        raise ValueError("it must hold no credentials, query or space")
    _host(parts.raw_host)
    return url.strip().rstrip("/")


def _model_address(url: str) -> str:
    """Allow a query, in which some hosts want the version of their API."""
    address, mark, query = url.strip().partition("?")
    return _web_address(address) + mark + query


def _one_word(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not value or not value.isascii() or not value.isprintable():
        raise ValueError("it must be one line of plain ASCII")
    return SecretStr(value)


WebAddress = Annotated[str, AfterValidator(_web_address)]
Token = Annotated[SecretStr, AfterValidator(_one_word)]


def _at_home(path: str | Path) -> Path:
    """Expand `~`, which no shell does in `.env`."""
    return Path(path).expanduser() if Path(path).parts[:1] == ("~",) else Path(path)


_Folder = Annotated[Path, AfterValidator(_at_home)]


class ClientSettings(BaseSettings):
    """All that a person's own commands need: where the bot is, and who they are."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="ignore", allow_inf_nan=False
    )

    runs_in_checkouts: ClassVar[bool] = True

    host: Annotated[str, AfterValidator(_host)] = "127.0.0.1"
    port: int = Field(8080, ge=1, le=65535)
    public_url: WebAddress | None = None
    token: Token | None = None

    @property
    def bot_url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.public_url or f"http://{host}:{self.port}"

    @classmethod
    def load(cls, in_checkout: bool = False) -> Self:
        variables = _variables(in_checkout or cls.runs_in_checkouts, warn=True)
        for name in NETWORK_VARIABLES.intersection(variables) - set(map(str.upper, os.environ)):
            os.environ[name] = variables[name]
        given = {name: _value(name, variables) for name in cls.model_fields}
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problems = [_explain(str(e["loc"][0]), e["type"], e["msg"]) for e in error.errors()]
            raise WrongUse("\n".join(problems)) from None


class ModelSettings(ClientSettings):
    """The language model, which `rulekeeper mine` uses without a forge."""

    model_url: Annotated[str, AfterValidator(_model_address)] | None = None
    model_name: str | None = None
    model_key: Token | None = None
    model_reasoning_effort: str | None = None
    model_timeout_seconds: float = Field(300, gt=0, le=A_YEAR)
    model_concurrency: int = Field(2, ge=1, le=1000)
    model_context_tokens: int = Field(8000, ge=3000)
    model_tokens_per_day: int = Field(500_000, ge=0)


class Settings(ModelSettings):
    runs_in_checkouts: ClassVar[bool] = False

    forge_url: WebAddress
    forge_public_url: WebAddress | None = None
    forge_token: Token
    former_accounts: Annotated[tuple[str, ...], NoDecode] = ()
    oauth_client_id: Annotated[str, Field(pattern=r"^[\w.-]{1,200}$")] | None = None
    webhook_url: WebAddress | None = None
    webhook_secret: Annotated[SecretStr, Field(min_length=1)]
    orgs: Annotated[tuple[str, ...], NoDecode, Field(min_length=1)]
    redis_url: Annotated[SecretStr, AfterValidator(_redis_address)] | None = None
    data_dir: _Folder = Field(default_factory=lambda: user_data_path("rulekeeper"))
    clones_megabytes: int = Field(5000, ge=1, le=10**9)
    sweep_seconds: float = Field(600, ge=0.001, le=A_YEAR)
    access_ttl_seconds: float = Field(30, ge=0, le=A_YEAR)
    proposal_cron: str = "0 6 * * 1"
    forge_concurrency: int = Field(8, ge=1)
    forge_timeout_seconds: float = Field(30, gt=0, le=A_YEAR)
    lease_seconds: float = Field(15, ge=1, le=A_YEAR)
    job_attempts: int = Field(8, ge=1)
    owner_token: Token | None = None

    @field_validator("forge_url", "forge_public_url")
    @classmethod
    def _without_api_path(cls, url: str | None) -> str | None:
        return url and url.removesuffix("/api/v1")

    @field_validator("webhook_secret")
    @classmethod
    def _check_secret(cls, secret: SecretStr) -> SecretStr:
        if re.search("[\ud800-\udfff]", secret.get_secret_value()):
            raise ValueError("it must be UTF-8")
        return secret

    @field_validator("orgs", "former_accounts", mode="before")
    @classmethod
    def _split_names(cls, listed: Any) -> tuple[str, ...]:
        names = listed.split(",") if isinstance(listed, str) else listed
        names = [name.strip().lower().removeprefix("@") for name in names if name.strip()]
        if not all(re.fullmatch(r"[a-z0-9_.-]+", name) for name in names):
            raise ValueError("it must be names of accounts, separated by commas")
        return tuple(dict.fromkeys(names))

    @field_validator("proposal_cron")
    @classmethod
    def _check_cron(cls, expression: str) -> str:
        advice, fields = "write a cron expression such as `0 6 * * 1`", expression.split()
        # Of six fields the first is the second, so a day of the week would be read as a month.
        if len(fields) == 6 and fields[4] != "*":
            raise ValueError(f"it has six fields; {advice}")
        try:
            next(CronSim(expression, datetime.now(UTC), reverse=True))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{str(error) or 'that day never comes'}; {advice}") from None
        return expression

    def serves(self, org: str) -> bool:
        return org.lower() in self.orgs


def misspelt_settings() -> dict[str, str]:
    """Find variables that are nearly a setting's name, each with that name."""
    known = [name.upper() for name in Settings.model_fields]
    known += [f"{name.upper()}_FILE" for name in SECRETS]
    given = [name.removeprefix(PREFIX) for name in _variables() if name.startswith(PREFIX)]
    return {
        PREFIX + name: PREFIX + meant
        for name in given
        if name not in known
        for meant in get_close_matches(name, known, 1, 0.8)
    }


def is_given(name: str) -> bool:
    """Does a command that runs in a checkout have this setting?"""
    return bool(_value(name, _variables(in_checkout=True)))


def missing(name: str) -> str:
    return f"{PREFIX}{name.upper()} is not set. {HOW_TO_OBTAIN[name]}"


def _explain(name: str, kind: str, message: str) -> str:
    if kind in ("missing", "too_short"):
        return missing(name)
    return f"{PREFIX}{name.upper()} is not valid: {message.removeprefix('Value error, ')}."


def _value(name: str, variables: dict[str, str]) -> Any:
    """A secret can be in the file that NAME_FILE names, as Docker and systemd hand them over."""
    variable = PREFIX + name.upper()
    if name not in SECRETS or f"{variable}_FILE" not in variables:
        return variables.get(variable)
    try:
        return to_text(_at_home(variables[f"{variable}_FILE"]).read_bytes()).strip()
    except OSError as error:
        # The path is not repeated: it may be the secret itself, in the wrong variable.
        raise WrongUse(f"{variable}_FILE names a file that is {_why_unreadable(error)}.") from None


def _why_unreadable(error: OSError) -> str:
    return "missing" if isinstance(error, FileNotFoundError) else f"not readable ({error.strerror})"


def _variables(in_checkout: bool = False, warn: bool = False) -> dict[str, str]:
    """The variables that have a value, in capitals. The environment wins over `.env`."""
    try:
        written = _read_env_file(in_checkout, warn)
    except OSError as error:
        raise WrongUse(f"Cannot read .env: it is {_why_unreadable(error)}.") from None
    given = (*written.items(), *os.environ.items())
    return {name.upper(): value for name, value in given if value}


def _read_env_file(must_be_private: bool, warn: bool) -> dict[str, str | None]:
    if not (ENV_FILE.is_file() or ENV_FILE.is_fifo()):  # Password managers offer it as a pipe.
        return {}
    text = to_text(ENV_FILE.read_bytes())
    if reason := _why_not_trusted(must_be_private):
        if warn and PREFIX in text.upper():
            print(f"The settings in .env are not used: {reason}.", file=sys.stderr)
        return {}
    if "\0" in text:
        raise WrongUse("Cannot read .env: it is not text. Save it as UTF-8.")
    return dotenv_values(stream=StringIO(text, newline=None))


def _why_not_trusted(must_be_private: bool) -> str | None:
    # In CI the checkout often belongs to another user, which makes git refuse to answer.
    git = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "ls-files"]
    with suppress(FileNotFoundError):
        if subprocess.run([*git, f":(icase){ENV_FILE}"], capture_output=True).stdout:
            return "git tracks it, so a branch could change it. Use environment variables"
    # An archive of a repository has no git to ask, but none of its files is private.
    if must_be_private and ENV_FILE.lstat().st_mode & 0o077:
        return "it may have come with a checkout. If it is your own, run `chmod 600 .env`"
    return None
