"""When evidence is collected and mined."""

from bot.jobs.wiring import Job

MINE = "mine"


def mine_job(org: str, repo_id: int) -> Job:
    return Job(MINE, org, repo_id)
