"""Settings, from the environment, `.env` and secret files."""

import os
import re
import sys
from collections.abc import Container
from contextlib import suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from ipaddress import IPv6Address
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from cronsim import CronSim, CronSimError
from dotenv import dotenv_values
from platformdirs import user_data_path
from pydantic import AfterValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from yarl import URL

from bot.base.decoding import decoded, to_text
from bot.base.env_file import ENV_FILE, why_not_read
from bot.base.errors import WrongUse

PREFIX = "RULEKEEPER_"
BOT_SCOPES = ("write:repository", "write:issue", "read:organization", "read:user")
OWNER_SCOPES = ("write:organization", "write:repository", "write:issue")
USER_SCOPES = ("write:user", *OWNER_SCOPES[1:])  # The same, for a personal account.
A_YEAR = 365 * 86_400
SECRETS = ("forge_token", "webhook_secret", "model_key", "owner_token", "token", "redis_url")
# Libraries read these from the environment, so those in `.env` are passed on to it.
NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")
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


_Variables = dict[str, str | None]
WebAddress = Annotated[str, AfterValidator(_web_address)]
Token = Annotated[SecretStr, AfterValidator(_one_word)]


def _at_home(path: str | Path) -> Path:
    """Expand `~`, which no shell does in `.env`."""
    return Path(path).expanduser() if Path(path).parts[:1] == ("~",) else Path(path)


_Folder = Annotated[Path, AfterValidator(_at_home)]


class ClientSettings(BaseSettings):
    """All that a person's own commands need: where the bot is, and who they are."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        extra="ignore",
        allow_inf_nan=False,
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
    def load(cls) -> Self:
        try:
            reason = why_not_read(must_be_private=cls.runs_in_checkouts)
            if reason and PREFIX in to_text(ENV_FILE.read_bytes()).upper():
                print(f"The settings in .env are not used: {reason}.", file=sys.stderr)
            env_file = None if reason else ENV_FILE
            variables = _variables(env_file)
            _pass_on_network_variables(variables)
            secrets = _secrets_from_files(cls.model_fields, variables)
            return cls(_env_file=env_file, _env_file_encoding=_codec(env_file), **secrets)
        except ValidationError as error:
            problems = [_explain(str(e["loc"][0]), e["type"], e["msg"]) for e in error.errors()]
            raise WrongUse("\n".join(problems)) from None
        except (OSError, ValueError) as error:
            raise WrongUse(f"Cannot read .env: it is {_why_unreadable(error)}.") from None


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
    given = [n.upper().removeprefix(PREFIX) for n in _variables() if n.upper().startswith(PREFIX)]
    return {
        PREFIX + name: PREFIX + meant
        for name in given
        if name not in known
        for meant in get_close_matches(name, known, 1, 0.8)
    }


def is_given(name: str) -> bool:
    """Is this setting there, itself or as a file? Ask once some settings have been loaded."""
    variable = PREFIX + name.upper()
    return any(v for n, v in _variables().items() if n.upper() in (variable, f"{variable}_FILE"))


def missing(name: str) -> str:
    return f"{PREFIX}{name.upper()} is not set. {HOW_TO_OBTAIN[name]}"


def _explain(name: str, kind: str, message: str) -> str:
    if kind in ("missing", "too_short"):
        return missing(name)
    return f"{PREFIX}{name.upper()} is not valid: {message.removeprefix('Value error, ')}."


def _secrets_from_files(wanted: Container[str], variables: _Variables) -> dict[str, Any]:
    """Read NAME from the file that NAME_FILE names, as Docker and systemd hand secrets over."""
    secrets = {}
    for name in SECRETS:
        variable = f"{PREFIX}{name.upper()}_FILE"
        if name in wanted and (path := variables.get(variable)):
            try:
                secrets[name] = to_text(_at_home(path).read_bytes()).strip()
            except (OSError, ValueError) as error:
                # The path is not repeated: it may be the secret itself, in the wrong variable.
                raise WrongUse(
                    f"{variable} names a file that is {_why_unreadable(error)}."
                ) from None
    return secrets


def _why_unreadable(error: OSError | ValueError) -> str:
    if isinstance(error, FileNotFoundError):
        return "missing"
    return f"not readable ({error.strerror})" if isinstance(error, OSError) else "not text"


def _codec(env_file: Path | None) -> str:
    """Name the file's encoding so that Python also drops a byte order mark."""
    data = env_file.read_bytes() if env_file and env_file.is_file() else b""
    encoding = decoded(data).encoding
    return "utf-8-sig" if encoding == "utf-8" else encoding.removesuffix("le").removesuffix("be")


def _variables(env_file: Path | None = ENV_FILE) -> _Variables:
    return (dotenv_values(env_file, encoding=_codec(env_file)) if env_file else {}) | os.environ


def _pass_on_network_variables(variables: _Variables) -> None:
    present = {name.upper() for name in os.environ}
    for name, value in variables.items():
        if value and name.upper() in NETWORK_VARIABLES and name.upper() not in present:
            os.environ[name.upper()] = value
