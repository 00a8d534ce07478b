"""Who can read a repository, and whether text may cross from one to another."""

from enum import IntEnum

from bot.forge.models import Repo


class Audience(IntEnum):
    PRIVATE = 0
    ORGANISATION = 1
    ACCOUNTS = 2
    WORLD = 3


def audience_of(repo: Repo) -> Audience:
    if repo.private:
        return Audience.PRIVATE
    by_owner = {"public": Audience.WORLD, "limited": Audience.ACCOUNTS}
    return by_owner.get(repo.owner.visibility, Audience.ORGANISATION)


def is_public(repo: Repo) -> bool:
    """Can any account read it?"""
    return audience_of(repo) >= Audience.ACCOUNTS


def may_quote(source: Repo, target: Repo, share_private: bool) -> bool:
    """May the source's text, headings, paths or name be written into the target?

    No webhook reports a change of visibility: pass repositories that were just read.
    """
    if source.id == target.id:
        return True
    if audience_of(source) < audience_of(target):
        return False
    return share_private or audience_of(source) > Audience.PRIVATE


def withholds_from_block(rules_repo: Repo, target: Repo) -> bool:
    """A block is made to be committed, so a public one holds only what the public may read."""
    return is_public(target) and not may_quote(rules_repo, target, share_private=False)
