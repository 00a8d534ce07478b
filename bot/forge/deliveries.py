"""The parts of a webhook's payload that say where to look."""

from pydantic import AliasChoices, AliasPath, Field

from bot.forge.models import Model

_NUMBER = AliasChoices(AliasPath("pull_request", "number"), AliasPath("issue", "number"))


class DeliveredRepo(Model):
    id: int
    name: str
    owner: str = Field(validation_alias=AliasPath("owner", "login"))
    default_branch: str = ""


class DeliveredPull(Model):
    author: str = Field("", validation_alias=AliasPath("user", "login"))
    branch: str = Field("", validation_alias=AliasPath("head", "label"))


class Delivery(Model):
    repository: DeliveredRepo
    action: str = ""
    ref: str = ""
    sender: str = Field("", validation_alias=AliasPath("sender", "login"))
    number: int = Field(0, validation_alias=_NUMBER)  # Of the pull request or issue, if any.
    pull_request: DeliveredPull | None = None
    is_pull: bool = False
    comment: str = Field("", validation_alias=AliasPath("comment", "body"))

    @property
    def org(self) -> str:
        return self.repository.owner.lower()

    @property
    def may_change_what_lands(self) -> bool:
        """For a pull request's delivery. Retargeting arrives as `edited`."""
        return self.action in ("opened", "synchronized", "reopened", "edited", "closed", "deleted")
