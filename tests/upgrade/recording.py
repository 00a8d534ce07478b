"""What a release left in Redis and on the forge, as files, and the way back from them."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from tests.store.samples import restore_sample, write_sample
from tests.support.every_feature import PRIVATE_NAME

RELEASES = Path(__file__).parent / "releases"
# Over a week, so that the next proposal is due; and always the same, so that nothing ever lapses.
AGE = timedelta(days=8)
DAY_SECONDS = 86_400
# Gitea's own rows: its API can neither choose a comment's id nor date it.
TABLES = (
    *("repository", "branch", "issue", "issue_index", "pull_request", "review", "comment"),
    *("reaction", "commit_status", "commit_status_index"),
)
WISH = "Keep money in cents."  # Asked for while no worker ran.
REVIEWED = 3  # The pull request of `web` that has findings.


async def answers(bot, repos):
    """Ask the bot for all that it holds on these repositories, as its users would."""
    dev, found = bot.forge.people.dev, {}
    for repo in repos:
        rules = await bot.rules(repo)
        learned = (await bot.get(repo, "learned-rules", dev)).json["rules"]
        found[repo.name] = {
            "digest": rules["digest"],
            "rules": rules["rules"],
            "learned": sorted(learned, key=lambda rule: rule["id"]),
        }
    web, vault = repos
    assert (web.name, vault.name) == ("web", PRIVATE_NAME)
    export = await bot.command("export", web.full_name)
    found["export"] = [json.loads(line) for line in export.out.splitlines()]
    found["log"] = (await bot.command("log", web.full_name)).out.splitlines()
    return found


class Recording:
    def __init__(self, folder):
        self.folder = folder

    async def save(self, forge_server, org, redis_url, **notes):
        self.folder.mkdir(parents=True)
        await write_sample(redis_url, self.folder / "redis.json")
        with closing(_database(forge_server)) as database:
            rows = [
                [table, {column: value for column, value in dict(row).items() if value is not None}]
                for table in TABLES
                for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid")
            ]
        lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in rows]
        (self.folder / "forge.jsonl").write_text("".join(lines))
        for bare in _repositories(forge_server, org).iterdir():
            with self._history(bare.stem).open("wb") as history:
                subprocess.run(
                    ["git", "fast-export", "--all"], cwd=bare, stdout=history, check=True
                )
        notes["day"] = datetime.now(UTC).date().isoformat()
        (self.folder / "notes.json").write_text(json.dumps(notes, indent=1) + "\n")

    @property
    def notes(self):
        return json.loads(self._aged("notes.json"))

    async def restore_redis(self, redis_url, forge_url):
        """The forge of the recording listened on another port."""
        stored = re.sub(r"http://127\.0\.0\.1:\d+", forge_url, self._aged("redis.json"))
        await restore_sample(redis_url, stored)

    async def restore_forge(self, forge_server, org):
        """Fill an empty organisation. Returns its repositories by name."""
        rows = [json.loads(line) for line in self._aged("forge.jsonl").splitlines()]
        repos = {}
        for name, repo_id in [(row["name"], row["id"]) for t, row in rows if t == "repository"]:
            repos[name] = await org.repo(name)
            assert repos[name].id == repo_id
            bare = _repositories(forge_server, org) / f"{name}.git"
            with self._history(name).open("rb") as history:
                subprocess.run(
                    ["git", "fast-import", "--quiet"], cwd=bare, stdin=history, check=True
                )
        with closing(_database(forge_server)) as database, database:
            for table, row in rows:
                # Another forge or version has other columns.
                known = {
                    column["name"] for column in database.execute(f"PRAGMA table_info({table})")
                }
                columns = sorted(known & row.keys())
                names = ",".join(f'"{column}"' for column in columns)
                values = ",".join(f":{column}" for column in columns)
                database.execute(f"REPLACE INTO {table} ({names}) VALUES ({values})", row)
        return repos

    def _history(self, repo_name):
        return self.folder / f"{repo_name.lstrip('.')}.fast-export"

    def _aged(self, name):
        """Read a file, with the dates and Unix times near its recording moved to `AGE` ago."""
        day = date.fromisoformat(json.loads((self.folder / "notes.json").read_text())["day"])
        shift = datetime.now(UTC).date() - AGE - day
        recorded = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()

        def move_date(found):
            return (date.fromisoformat(found[0]) + shift).isoformat()

        def move_seconds(found):
            is_near = abs(int(found[0]) - recorded) < 400 * DAY_SECONDS
            return str(int(found[0]) + shift.days * DAY_SECONDS) if is_near else found[0]

        text = re.sub(r"\b20\d\d-\d\d-\d\d", move_date, (self.folder / name).read_text())
        return re.sub(r"(?<![\w.])\d{10}(?=(\d{3}){0,2}\b)", move_seconds, text)


def _database(forge_server):
    (file,) = forge_server.folder.glob("data/*.db")
    database = sqlite3.connect(file, timeout=20)
    database.row_factory = sqlite3.Row
    return database


def _repositories(forge_server, org):
    (folder,) = forge_server.folder.glob(f"data/*-repositories/{org.name}")
    return folder
