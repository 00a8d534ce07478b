"""Checks random histories against what git really lands.

python -m tests.corpus.histories COUNT [--first SEED]  on local git
python -m tests.corpus.histories COUNT --forge         as pull requests, which are then merged
"""

import argparse
import asyncio
import logging
import sys
from functools import partial
from itertools import count
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.base.local.forge_server import throwaway_forge
from bot.base.logs import log_as_json
from tests.bench.warning import bot_on
from tests.changes.local import Git
from tests.support.waiting import eventually
from tests.warnings.histories import CURES, STYLES, Story, allowing, planted_for_agents, trials
from tests.warnings.proposals import text_of

FIRST_SEED = 1000  # The suite has the lower ones.


async def on_git(git, histories, first):
    tried = []
    for done in range(1, histories + 1):
        async with git.cloned() as clone:
            tried += await trials(git, clone, first + done - 1)
        if done % 500 == 0 or done == histories:
            print(f"After {done:,} histories", flush=True)
            _summarise(tried)
    return all(t.report.fails for t in tried if t.lands)


def _summarise(tried):
    for style in ("merge", "rebase"):
        planted = [t for t in tried if t.style == style and t.lands]
        clean = [t for t in tried if t.style == style and not t.lands]
        missed = [t.seed for t in planted if not t.report.fails]
        red = [t.seed for t in clean if t.report.fails]
        unshown = sum(not t.in_diff for t in planted)
        print(f"{style}: text lands in {len(planted)}, {unshown} of them past the forge's diff")
        print(f"  green all the same: {missed}")
        print(f"  red among {len(clean)} clean ones: {len(red)} {red[-20:]}")
        uncured = [t.seed for t in tried if t.report.fails and not CURES.search(text_of(t.report))]
        print(f"  red without a cure: {uncured}", flush=True)


async def on_forge(git, histories, server, folder):
    """Replay histories in turn for each style: every other one lands text that no diff shows."""
    seeds, done, agreed = count(FIRST_SEED), 0, 0
    async with bot_on(server, folder) as bot:
        while done < histories:
            style = list(STYLES)[done % len(STYLES)]
            seed = await _next_seed(git, seeds, style, is_planted=done % 2 == 0)
            base, head = Story(seed).write_to(git)
            repo = await bot.org.repo(f"story-{seed}")
            await repo.api("PATCH", body={"has_pull_requests": True} | allowing(style))
            refs = f"{base}:refs/heads/main", f"{head}:refs/heads/topic"
            for ref in refs:
                await repo.git("push", "--quiet", repo.remote(), ref, cwd=git.folder)
            await bot.pushed(head)
            await repo.api("POST", "/pulls", {"head": "topic", "base": "main", "title": "Story"})
            await bot.delivered("pull_request", head)
            (status,) = (await repo.api("GET", f"/commits/{head}/status"))["statuses"]
            try:
                await eventually(partial(repo.api, "GET", "/pulls/1"), itemgetter("mergeable"), 10)
            except AssertionError:
                print(f"{seed}: the forge sees a conflict where git sees none")
                continue
            await repo.merge(1, style=style)
            done += 1
            await repo.git("fetch", "--quiet", repo.remote(), "main", cwd=git.folder)
            after = git.files(git.run("rev-parse", "FETCH_HEAD").strip())
            lands = bool(planted_for_agents(after) - planted_for_agents(git.files(base)))
            agreed += lands == (status["status"] == "failure")
            print(
                f"{seed} by {style}: {'text lands' if lands else 'clean'}, {status['status']}",
                flush=True,
            )
    print(f"The status was right in {agreed} of {histories}.")
    return agreed == histories


async def _next_seed(git, seeds, style, is_planted):
    for seed in seeds:
        base, head = (story := Story(seed)).write_to(git)
        is_ahead = git.run("merge-base", base, head).strip() == base
        has_merges = any(len(parents) > 1 for parents in story.parents)
        # The forge takes only what merges without a conflict, even for a rebase.
        async with git.cloned() as clone:
            tried = {trial.style: trial for trial in await trials(git, clone, seed)}
        trial = tried.get("rebase" if style.startswith("rebase") else "merge")
        if not (trial and "merge" in tried and has_merges and trial.lands == is_planted):
            continue
        if style == "fast-forward-only":
            if is_ahead:
                return seed
        elif not (is_planted and trial.in_diff):
            return seed
    raise AssertionError("The seeds never end.")


def main():
    log_as_json(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=FIRST_SEED)
    parser.add_argument("--forge", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, TemporaryDirectory() as clone, Git(Path(clone)) as git:
        if not options.forge:
            return asyncio.run(on_git(git, options.count, options.first))
        with throwaway_forge(Path(scratch, "forge")) as server:
            return asyncio.run(on_forge(git, options.count, server, Path(scratch)))


if __name__ == "__main__":
    sys.exit(not main())
