import json

import pytest
from typer.testing import CliRunner

from bot.cli.main import app
from bot.proposals.chooser import STATED


def comment(number, **fields):
    row = {
        "id": f"c{number}",
        "repo": "acme/web",
        "pr": number,
        "body": "Sort the imports by name.",
    }
    return json.dumps(row | fields)


def invoke(file, *options):
    return CliRunner().invoke(app, ["mine", str(file), *options])


@pytest.fixture
def run(tmp_path):
    def run(lines, start="", end="\n"):
        file = tmp_path / "history.jsonl"
        file.write_bytes((start + end.join(lines) + end).encode())
        return invoke(file)

    return run


def test_prints_a_line_for_each_convention(run):
    lines = [
        comment(n, path=f"src/{n}.py", created_at=f"2026-01-0{n}T00:00:00Z") for n in (1, 2, 3)
    ]
    assert json.loads(run(lines, start="\ufeff", end="\r\n\r\n").stdout) == {
        "repo": "acme/web",
        "title": "Sort the imports by name",
        "text": "Sort the imports by name.",
        "paths": ["src/**/*.py"],
        "evidence": ["c1", "c2", "c3"],
        "status": "pending",
        "worded": True,
        "proposed": False,
        "why_not": "It came up in fewer than 4 pull requests.",
    }


def test_a_fourth_pull_request_makes_it_active(run):
    lines = [comment(1), comment(2, created_at="2026-01-02"), comment(3, id=3), comment(4)]
    rule = json.loads(run(lines).stdout)
    assert (rule["status"], rule["proposed"], rule["why_not"]) == ("active", True, None)


def test_past_the_limit_the_newest_count(run, monkeypatch):
    monkeypatch.setattr("bot.cli.history.MAX_REMARKS", 3)
    lines = [comment(n, created_at=f"2026-01-0{n}") for n in (5, 1, 4, 2, 3)]
    assert json.loads(run(lines).stdout)["evidence"] == ["c3", "c4", "c5"]


def test_a_checkout_s_instructions_are_not_proposed_again(tmp_path):
    (tmp_path / "AGENTS.md").write_text("## Imports\nSort the imports by name.\n")
    file = tmp_path / "history.jsonl"
    file.write_text("\n".join(map(comment, range(4))))
    rule = json.loads(invoke(file, "--checkout", str(tmp_path)).stdout)
    assert (rule["proposed"], rule["why_not"]) == (False, STATED)

    file.write_text(comment(1) + comment(2, repo="acme/api"))
    result = invoke(file, "--checkout", str(tmp_path))
    assert result.exit_code and "--checkout is one repository" in result.stderr


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("slurped", [False, True])
def test_github_s_pages_are_read(run, indent, slurped):
    def exported(number, user, **more):
        url = f"https://api.github.com/repos/acme/web/pulls/{number}"
        body = "Sort the imports by name."
        return {"id": number, "pull_request_url": url, "user": user, "body": body, **more}

    person, tool = {"login": "sam", "type": "User"}, {"login": "Copilot", "type": "Bot"}
    pages = [
        [exported(1, person), exported(2, None), exported(3, tool)],
        [exported(4, person, in_reply_to_id=1), exported(5, person)],
        [],
    ]
    text = "".join(json.dumps(page, indent=indent) for page in ([pages] if slurped else pages))
    rule = json.loads(run([text]).stdout)
    assert (rule["repo"], sorted(rule["evidence"])) == ("acme/web", ["1", "2", "5"])


@pytest.mark.parametrize(
    "fields",
    [
        {"in_reply_to": "c1"},
        {"author": "sam", "pr_author": "sam"},
        {"author": "linter[bot]"},
        {"repo": "acme/api"},
        {"id": "c2"},
        {"pr": 2.0},
        {"pr": "2.0"},
    ],
)
def test_replies_authors_bots_repeats_and_other_repositories_do_not_count(run, fields):
    result = run([comment(1), comment(2), comment(3, **fields)])
    assert (result.exit_code, result.stdout) == (0, "")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("{broken", "expected one JSON object"),
        ("[1]", "expected one JSON object"),
        pytest.param("[" * 200_000, "it is nested too deeply", id="deep"),
        ('{"id": "c2", "repo": "acme/web", "pr": 2}', "`body`: Field required"),
        (comment(2, created_at="soon"), "`created_at`"),
    ],
)
def test_a_bad_line_is_named(run, line, reason):
    result = run([comment(1), "", line])
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"line 3: {reason}" in result.stderr


def test_a_credential_is_not_printed(run):
    body = f"Always publish with ghp_{'Zq' * 18} from the release job."
    rule = json.loads(run([comment(n, body=body) for n in (1, 2, 3)]).stdout)
    assert rule["text"] == "Always publish with [redacted] from the release job."


def test_a_missing_file_is_named(tmp_path):
    result = invoke(tmp_path / "absent.jsonl")
    assert result.exit_code == 1
    assert "absent.jsonl: No such file" in result.stderr
