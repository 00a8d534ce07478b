"""Accounts and repositories, with only the fields that we read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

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

    @property
    def is_ghost(self) -> bool:
        """Does it stand for a deleted account?"""
        return self.id == -1


@dataclass(frozen=True)
class Accounts:
    """The bot's account and its former ones. `user in accounts` says whether something is ours."""

    current: User
    # By login in lower case. One that only a setting names has no id.
    former: Mapping[str, int | None] = field(default_factory=dict)

    def __contains__(self, user: User | None) -> bool:
        return user is not None and (
            user.id == self.current.id
            or user.id in self.former.values()
            or self.former.get(user.login.lower(), 0) is None
        )


class Opened(Model):
    """What issues and pull requests share."""

    number: int
    title: str
    body: str = ""
    state: str
    user: User
    html_url: str
    comments: int = 0  # In the conversation.
    created_at: datetime
    updated_at: datetime

    @property
    def is_open(self) -> bool:
        return self.state == "open"


class Permissions(Model):
    pull: bool = False
    push: bool = False
    admin: bool = False


class Team(Model):
    id: int
    name: str
    permission: str = ""
    includes_all_repositories: bool = False
    units_map: dict[str, str] | None = None

    def can_read(self, unit: str) -> bool:
        """`unit` is a part of a repository: `code`, `pulls` or `issues`."""
        return (self.units_map or {}).get(f"repo.{unit}", "none") != "none"

    @property
    def can_push(self) -> bool:
        return (self.units_map or {}).get("repo.code") in ("write", "admin", "owner")

    @property
    def is_admin(self) -> bool:
        return not {"admin", "owner"}.isdisjoint(
            [self.permission, *(self.units_map or {}).values()]
        )


class Readers(Model):
    """What the forge tells the bot of who can read a repository. It lists no team's members."""

    teams: tuple[Team, ...] = ()
    collaborators: frozenset[str] = frozenset()
    assignees: frozenset[str] = frozenset()
    # These two only for a repository that the whole organisation can read.
    members: frozenset[str] = frozenset()
    all_teams: tuple[Team, ...] = ()  # Empty where the forge may be hiding some.

    @property
    def code_readers(self) -> frozenset[str]:
        """The logins that are certain to be able to read its files."""
        # A team that reads only issues or pull requests has its members among the assignees too.
        all_read_code = all(team.can_read("code") for team in self.teams)
        return self.collaborators.union(self.members, self.assignees if all_read_code else ())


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
    allow_merge_commits: bool = True
    allow_squash_merge: bool = True
    allow_fast_forward_only_merge: bool = False
    allow_rebase: bool = True
    allow_rebase_explicit: bool = True
    topics: Annotated[tuple[str, ...], BeforeValidator(lambda topics: sorted(topics or ()))] = ()
    permissions: Permissions = Permissions()  # Of the account that asked.
    updated_at: datetime
    migrated_at: datetime | None = None  # When it was copied from another forge, if it was.
    readers: Readers | None = Field(None, exclude=True)  # From `orgs.with_readers`; never stored.

    @model_validator(mode="before")
    @classmethod
    def _note_migration(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("original_url"):
            return fields | {"migrated_at": fields.get("created_at")}
        return fields

    def was_migrated(self, written: datetime) -> bool:
        """Did a comment of this time come from another forge? Then anybody may have written it.

        Gitea shows the importer as its author, and Forgejo the ghost.
        """
        return self.migrated_at is not None and written < self.migrated_at

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def org(self) -> str:
        """The owner as settings and keys spell it."""
        return self.owner.login.lower()

    @property
    def place(self) -> tuple[object, ...]:
        """All that says which repository this is and which rules it gets."""
        return self.id, self.owner.login, self.name, self.default_branch, self.topics

    @property
    def forge_url(self) -> str:
        """The forge's address for people, which need not be the one that the bot calls."""
        return self.html_url.rsplit("/", 2)[0]

    @property
    def can_merge(self) -> bool:
        """Whether a style is allowed that merges a branch as a whole."""
        whole = self.allow_merge_commits, self.allow_squash_merge
        return any(whole) or self.allow_fast_forward_only_merge

    @property
    def can_rebase(self) -> bool:
        """Whether a style is allowed that replays a branch's commits one by one."""
        return self.allow_rebase or self.allow_rebase_explicit

    @property
    def takes_pull_requests(self) -> bool:
        return self.has_pull_requests and not (self.empty or self.archived or self.mirror)
