"""Histories written in memory, a repository on disk to hold them, and the bot's clone of that."""

import json
import os
import re
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache

from bot.changes import git as bots
from bot.changes.clone import opened
from bot.changes.clones import fetch
from tests.support.forge import Link


@dataclass(frozen=True)
class Submodule:
    commit: str


class Commits:
    """A history in memory. Commits go by number, and the first is 0."""

    def __init__(self, files):
        self.files, self.parents = [files], [()]

    def on(self, parent, changes, merging=None):
        """Add a commit that has the parent's files with these changes; None deletes one."""
        self.files.append({p: c for p, c in (self.files[parent] | changes).items() if c})
        self.parents.append((parent,) if merging is None else (parent, merging))
        return len(self.files) - 1

    def stream(self):
        """Write it as input for `git fast-import`, which then prints each commit's sha."""
        parts = []
        for number, (files, parents) in enumerate(zip(self.files, self.parents, strict=True)):
            parts += ["reset refs/story", "commit refs/story", f"mark :{number + 1}"]
            parts += [f"committer A <a@example.com> {10**9 + number} +0000", "data 6", "Change"]
            parts += [f"{'merge' if n else 'from'} :{p + 1}" for n, p in enumerate(parents)]
            parts += ["deleteall"]
            for path, content in files.items():
                if isinstance(content, Submodule):
                    parts += [f"M 160000 {content.commit} {path}"]
                    continue
                name = json.dumps(path, ensure_ascii=False)
                mode = "120000" if isinstance(content, Link) else "100644"
                text = content.target if isinstance(content, Link) else content
                parts += [f"M {mode} inline {name}", f"data {len(text.encode())}", text]
        parts += [f"get-mark :{number + 1}" for number in range(len(self.files))]
        return "\n".join([*parts, ""])


class Git:
    """One repository on disk, for any number of stories."""

    def __init__(self, folder):
        self.folder = folder
        self._variables = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.run("init", "--quiet")
        with (folder / ".git/config").open("a") as config:
            config.write("[user]\nname = A\nemail = a@example.com\n[maintenance]\nauto = false\n")
            config.write("[uploadpack]\nallowFilter = true\n")
        self.run("commit", "--allow-empty", "--message", "A rebase needs a commit to start from")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._reader = subprocess.Popen(["git", "cat-file", "--batch"], cwd=folder, **pipes)
        self.read = cache(self._read)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._reader.communicate()

    def run(self, *arguments, text="", may_fail=False):
        done = subprocess.run(
            ["git", *arguments],
            input=text.encode(),
            cwd=self.folder,
            env=self._variables,
            capture_output=True,
        )
        assert may_fail or done.returncode == 0, done.stderr.decode()
        return None if done.returncode else done.stdout.decode()

    @asynccontextmanager
    async def cloned(self, *commits):
        """Open a clone as the bot makes it. With no commits, it reads this repository itself."""
        remote = bots.remote_settings(self.folder.as_uri(), "token", 30)
        git = bots.Git(
            self.folder / (".git/clone" if commits else ".git"), 100, remote if commits else {}
        )
        if commits:
            await fetch(git, commits)
        async with opened(git) as clone:
            yield clone

    def write_all(self, commits):
        return self.run("fast-import", "--quiet", "--force", text=commits.stream()).split()

    def landed(self, style, base, head):
        """Merge as the forge does. Returns the files, or None if git refuses."""
        if style == "rebase":
            if self.run("rebase", base, head, may_fail=True) is None:
                self.run("rebase", "--abort")
                return None
            return self.files((self.folder / ".git/HEAD").read_text().strip())
        # What `merge` and `merge --squash` run, without the working tree.
        tree = self.run("merge-tree", "--write-tree", base, head, may_fail=True)
        return tree and self.files(tree.strip())

    def files(self, sha, prefix=""):
        found = {}
        for mode, name, raw in re.findall(
            rb"(?s)(\d+) ([^\0]+)\0(.{20})", self.read(f"{sha}^{{tree}}")
        ):
            path = prefix + name.decode()
            if mode == b"40000":
                found |= self.files(raw.hex(), f"{path}/")
            else:
                text = self.read(raw.hex()).decode()
                found[path] = Link(text) if mode == b"120000" else text
        return found

    def _read(self, name):
        self._reader.stdin.write(f"{name}\n".encode())
        self._reader.stdin.flush()
        size = int(self._reader.stdout.readline().split()[2])
        return self._reader.stdout.read(size + 1)[:-1]
