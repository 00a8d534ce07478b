"""Accounts and repositories, with only the fields that we read."""

import re
from datetime import datetime

from pydantic import BaseModel, ConfigDict

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")


def is_name(text: str) -> bool:
    """Could an account or a repository be called this?"""
    return bool(_NAME.fullmatch(text)) and text not in (".", "..")


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class User(Model):
    id: int
    login: str
    visibility: str = "public"
    is_admin: bool = False


class Permissions(Model):
    pull: bool = False
    push: bool = False
    admin: bool = False


class Repo(Model):
    id: int
    name: str
    owner: User
    html_url: str
    private: bool
    default_branch: str
    empty: bool = False
    archived: bool = False
    mirror: bool = False
    fork: bool = False
    has_issues: bool = True
    has_pull_requests: bool = True
    permissions: Permissions = Permissions()  # Of the account that asked.
    updated_at: datetime

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def org(self) -> str:
        """The owner as settings and keys spell it."""
        return self.owner.login.lower()

    @property
    def forge_url(self) -> str:
        """The forge's address for people, which need not be the one that the bot calls."""
        return self.html_url.rsplit("/", 2)[0]

    @property
    def takes_pull_requests(self) -> bool:
        return self.has_pull_requests and not (self.empty or self.archived or self.mirror)
