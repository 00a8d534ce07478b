"""How a feature says which jobs it has and when they are due."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple, Self

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.base.logs import log
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.rulebook.model import CachedRepo
from bot.services import Services


class News(Enum):
    """What a job can tell the other features about a repository, without knowing them."""

    STATE_CHANGED = auto()  # Something that the overview may show.
    INSTRUCTIONS_CHANGED = auto()  # A repository's own agent files, as they are stored.
    FINDING_DECIDED = auto()


class Job(NamedTuple):
    """Says where to look, never what was seen. Equal jobs coalesce and never run side by side."""

    kind: str
    org: str
    repo_id: int = 0
    number: int = 0

    @property
    def name(self) -> str:
        return ":".join(map(str, self))

    @classmethod
    def named(cls, name: str) -> Self:
        kind, org, repo_id, number = name.split(":")
        return cls(kind, org, int(repo_id), int(number))


@dataclass(frozen=True)
class Synced:
    """Repositories that were just compared with the forge, whether or not they had changed.

    A feature compares them with what it last acted on, so a crash in between loses nothing.
    """

    org: str
    org_rules: CachedRepo | None
    repos: Sequence[CachedRepo]  # All of them after a sweep or a sync of `.rules`.
    sweep: bool = False
    full: bool = False  # The daily sweep, or `refresh`: trust nothing that was remembered.


# Each queues apart: slow jobs never delay a sync or a warning, a model delays neither kind, and
# a model's review of a pull request never waits behind its other work.
Lane = Literal["quick", "slow", "model", "review"]
# For each organisation, so that a large one cannot starve a small one. The two lanes that wait for
# a model count all organisations together, so that a slow model cannot fill a worker.
AT_ONCE: dict[Lane, int] = {"quick": 4, "slow": 2, "model": 2, "review": 4}

FollowUp = Callable[[Iterable[Job]], Awaitable[None]]
Handler = Callable[[Services, Job, FollowUp], Awaitable[None]]
GiveUp = Callable[[Services, Job], Awaitable[None]]
OnSynced = Callable[[Services, Synced], Awaitable[Iterable[Job]]]
Per = Literal["org", "repo", "pull"]  # What one job of a kind looks at.


@dataclass(frozen=True)
class JobKind:
    run: Handler
    lane: Lane
    give_up: GiveUp | None  # Called once the job has used up its attempts.
    per: Per = "repo"


async def _skip(services: Services, job: Job, follow_up: FollowUp) -> None:
    log.warning("job of an unknown kind skipped", job=job.name)


def _always(_: object) -> bool:
    return True


class Hooks(list[OnSynced]):
    """The functions to call when something happens. As a decorator, it adds one."""

    def __call__(self, hook: OnSynced) -> OnSynced:
        self.append(hook)
        return hook


@dataclass
class Wiring:
    kinds: dict[str, JobKind] = field(default_factory=dict)
    router: Router = field(default_factory=Router)
    events: set[str] = field(default_factory=set)
    # After every sync and sweep. Such a hook may read Redis, but not the forge.
    on_synced: Hooks = field(default_factory=Hooks)
    # At each time of PROPOSAL_CRON, with all of an organisation's repositories.
    on_weekly: Hooks = field(default_factory=Hooks)
    _on_pull_activity: list[tuple[str, Callable[[Issue], object]]] = field(default_factory=list)
    _on_news: list[tuple[str, News]] = field(default_factory=list)

    def kind_of(self, job: Job) -> JobKind:
        """Look up how to run a job. One that only another release knows is logged and skipped."""
        return self.kinds.get(job.kind) or JobKind(_skip, "quick", give_up=None)

    def job(
        self, kind: str, lane: Lane = "quick", give_up: GiveUp | None = None, per: Per = "repo"
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.kinds[kind] = JobKind(handler, lane, give_up, per)
            return handler

        return register

    def on_delivery(
        self, kind: str, *events: str, when: Callable[[Delivery], object] = _always
    ) -> None:
        """Queue a job for these webhooks. `pull_request.closed` is one action of an event."""

        async def collect(_: Event, delivery: Delivery, jobs: list[Job]) -> None:
            if when(delivery):
                jobs.append(self._job(kind, delivery.org, delivery.repository.id, delivery.number))

        for event, _, action in (each.partition(".") for each in events):
            self.router.add(collect, event, **({"action": action} if action else {}))
            self.events.add(event)

    def on_pull_activity(self, kind: str, when: Callable[[Issue], object] = _always) -> None:
        """Queue a job for each pull request that a sweep finds changed, or a full sweep open."""
        self._on_pull_activity.append((kind, when))

    def on_own_pull(self, kind: str, branch_prefix: str, *phrases: str) -> None:
        """Queue a job when somebody acts on such a pull request of the bot's.

        A sweep's list names no branch, so there a phrase of the title or body is the sign.
        """

        def is_acted_on(delivery: Delivery) -> bool:
            return delivery.branch.startswith(branch_prefix) and delivery.author != delivery.sender

        self.on_delivery(kind, "pull_request", when=is_acted_on)
        self.on_pull_activity(kind, lambda p: any(s in p.title or s in p.body for s in phrases))

    def on_news(self, kind: str, news: News) -> None:
        self._on_news.append((kind, news))

    def jobs_for_pull(self, org: str, pull: Issue) -> list[Job]:
        kinds = (kind for kind, when in self._on_pull_activity if when(pull))
        return [self._job(kind, org, pull.repo_id, pull.number) for kind in kinds]

    def jobs_after(self, news: News, job: Job) -> list[Job]:
        """List the jobs with which other features answer this job's news."""
        return [self._job(kind, *job[1:]) for kind, wanted in self._on_news if wanted == news]

    def _job(self, kind: str, org: str, repo_id: int, number: int) -> Job:
        per = self.kinds[kind].per
        return Job(kind, org, 0 if per == "org" else repo_id, number if per == "pull" else 0)


wiring = Wiring()
