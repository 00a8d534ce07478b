"""The parts of a webhook's payload that say where to look."""

from pydantic import AliasPath, Field

from bot.forge.models import Model


class DeliveredAccount(Model):
    id: int = 0
    login: str


class DeliveredRepo(Model):
    id: int
    name: str
    owner: DeliveredAccount
    default_branch: str = ""


class Numbered(Model):
    number: int


class DeliveredPull(Numbered):
    user: DeliveredAccount | None = None
    branch: str = Field("", validation_alias=AliasPath("head", "label"))


class DeliveredComment(Model):
    id: int
    body: str = ""


class Delivery(Model):
    repository: DeliveredRepo
    action: str = ""
    ref: str = ""
    sender: DeliveredAccount | None = None
    pull_request: DeliveredPull | None = None
    issue: Numbered | None = None
    is_pull: bool = False
    comment: DeliveredComment | None = None

    @property
    def org(self) -> str:
        return self.repository.owner.login.lower()

    @property
    def number(self) -> int:
        """Of the pull request or issue; 0 when the delivery is about neither."""
        subject = self.pull_request or self.issue
        return subject.number if subject else 0

    @property
    def may_change_what_lands(self) -> bool:
        """For a pull request's delivery. Retargeting arrives as `edited`."""
        return self.action in ("opened", "synchronized", "reopened", "edited", "closed", "deleted")
