"""The parts of a webhook's payload that say where to look."""

from pydantic import AliasChoices, AliasPath, Field

from bot.forge.models import Model

REVIEW_EVENTS = ("pull_request_comment", "pull_request_approved", "pull_request_rejected")
_NUMBER = AliasChoices(AliasPath("pull_request", "number"), AliasPath("issue", "number"))


class DeliveredRepo(Model):
    id: int
    name: str
    owner: str = Field(validation_alias=AliasPath("owner", "login"))
    default_branch: str = ""


class Delivery(Model):
    repository: DeliveredRepo
    action: str = ""
    ref: str = ""
    sender: str = Field("", validation_alias=AliasPath("sender", "login"))
    number: int = Field(0, validation_alias=_NUMBER)  # Of the pull request or issue, if any.
    # These two are of the pull request, if any.
    author: str = Field("", validation_alias=AliasPath("pull_request", "user", "login"))
    branch: str = Field("", validation_alias=AliasPath("pull_request", "head", "label"))
    is_pull: bool = False
    comment: str = Field("", validation_alias=AliasPath("comment", "body"))

    @property
    def org(self) -> str:
        return self.repository.owner.lower()

    def is_of_default_branch(self) -> bool:
        return self.ref.removeprefix("refs/heads/") == self.repository.default_branch

    def is_of_other_branch(self) -> bool:
        return self.ref.startswith("refs/heads/") and not self.is_of_default_branch()

    def may_change_a_command(self) -> bool:
        """For a comment. An edit may have taken one out, so only a new comment's text tells."""
        return self.is_pull and (self.action != "created" or "/rulekeeper" in self.comment.lower())

    def may_change_what_lands(self) -> bool:
        """For a pull request's delivery. Retargeting arrives as `edited`."""
        return self.action in ("opened", "synchronized", "reopened", "edited", "closed", "deleted")
