from dataclasses import replace

import pytest

from bot.proposals.editing import (
    Target,
    Unwritable,
    added_rules,
    append_rules,
    carry_over,
    edit,
    is_writable,
    room_in,
)
from bot.proposals.model import Proof
from bot.proposals.verdicts import commit_message, recorded_rules
from bot.rules.model import Check
from bot.rules.parse import MAX_FILE_BYTES, parse
from tests.proposals.drafts import candidate

SOURCES = b"sources: PR #1, PR #2, PR #3, PR #4 (learned rule L0123abcd)\n"
RULE = b"## Use UTC\n" + SOURCES + b"\nStore timestamps in UTC.\n"
BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("before", "added"),
    [
        (b"", RULE),
        (BOM, RULE),
        (b"Only a preamble", b"\n\n" + RULE),
        (b"## A\n- a\n", b"\n" + RULE),
        (b"## A\na\n\n", RULE),
        (BOM + b"## A\r\na", (b"\n\n" + RULE).replace(b"\n", b"\r\n")),
    ],
)
def test_every_byte_stays_and_the_line_ends_follow_the_file(before, added):
    assert append_rules(Target("RULES.md", before), [candidate()]) == before + added


def test_numbered_rules_count_on_from_the_next_free_number():
    target = Target("rules.md", b"## R2: A\na\n", next_number=8)
    content = append_rules(target, [candidate(paths=("a/**", "b/*.py")), candidate("Second")])
    assert b"\n## R8: Use UTC\npaths: a/**, b/*.py\n" + SOURCES in content
    assert b"UTC.\n\n## R9: Second\n" in content


def test_rules_move_behind_what_took_their_place_or_their_number():
    was = b"## R1: A\na\n\n## R2: B\nb\nb\nb\n"
    rules = [candidate("Use `UTC`"), candidate("Second")]
    content = append_rules(Target("rules.md", was, next_number=3), rules)
    written = added_rules(content, "numbered", [rules[0].id])
    for now in (was + b"## R3: C\nc", b"## R3: C\nc\n" + was, was.replace(b"\n", b"\r\n")):
        target = Target("rules.md", now, next_number=4)
        assert carry_over(written, target) == append_rules(target, rules)


def test_the_formats_limits_hold():
    def numbered(rules):
        content = "".join(f"## R{n}: A\na\n" for n in range(1, rules + 1)).encode()
        return Target("rules.md", content, next_number=200)

    assert [room_in(numbered(3)), room_in(numbered(98))] == [5, 2]
    with pytest.raises(Unwritable, match="is full"):
        room_in(numbered(100))
    with pytest.raises(Unwritable, match="larger than the limit"):
        append_rules(Target("RULES.md", b"a" * (MAX_FILE_BYTES - 10)), [candidate()])


@pytest.mark.parametrize("before", [b"## A\n```\ncode", b"## A\n\n<!-- note", b"\x81\xff"])
def test_a_file_that_would_swallow_the_rule_is_left_alone(before):
    with pytest.raises(Unwritable, match=r"RULES\.md"):
        append_rules(Target("RULES.md", before), [candidate()])


@pytest.mark.parametrize("text", ["A.\n## Another", "paths: **", "A\u202eb."])
def test_a_text_that_is_more_than_a_text_is_not_written(text):
    assert is_writable(candidate()) and not is_writable(candidate(text=text))


def test_the_commit_records_ids_and_nobody_s_words():
    message = commit_message([candidate()])
    assert message == "Propose 1 rule for coding agents\n\nRulekeeper-Rule: L0123abcd c1 c2 c3 c4"
    assert recorded_rules(message) == {"L0123abcd": {"c1", "c2", "c3", "c4"}}


@pytest.mark.parametrize(("mark", "encoding"), [("\ufeff", "utf-16-le"), ("", "cp1252")])
def test_a_file_keeps_its_encoding(mark, encoding):
    def saved(text):
        return (mark + text).replace("\n", "\r\n").encode(encoding)

    text = "## Größe\nforbid: `x`\nPrüfe.\n"
    grown = append_rules(Target("RULES.md", saved(text)), [candidate()])
    assert grown == saved(f"{text}\n{RULE.decode()}")
    assert carry_over(added_rules(grown, "team", [candidate().id]), Target("RULES.md", b"")) == RULE
    old, new = parse(grown, "team").sections
    assert edit(grown, "team", "repo", new, None) == (saved(text), True)
    assert edit(saved(text), "team", "repo", old, "Ça.")[0] == saved(text.replace("Prüfe", "Ça"))


def test_a_text_that_the_encoding_cannot_hold_is_not_written():
    with pytest.raises(Unwritable, match="Save the file as UTF-8"):
        append_rules(Target("RULES.md", b"caf\xe9"), [candidate(text="A \u2192 B")])


@pytest.mark.parametrize(
    ("check", "line"),
    [
        (Check(kind="forbid", pattern="`.*` "), b"forbid: `` `.*`  ``"),
        (Check(kind="forbid-code", pattern="f($$$)"), b"forbid-code: `f($$$)`"),
    ],
)
def test_patterns_are_written_in_backticks(check, line):
    rule = replace(candidate("A", "Text.", ("a/*.py", "b/*.py")), proof=Proof(check, 3, 4, 9, 0, 0))
    content = append_rules(Target("RULES.md"), [rule])
    assert (
        content == b"## A\npaths: `a/*.py`, `b/*.py`\n\n" + line + b"\n\n" + SOURCES + b"\nText.\n"
    )
    (read,) = parse(content, "team").sections
    assert (read.title, read.body, read.paths, read.checks) == ("A", "Text.", rule.paths, (check,))
