import hashlib

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.rules.digest import digest_of_lines, encode
from bot.rules.merge import Merger, merge
from tests.rules.layers import layer, org, repo

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
TITLES = ["Review", "Tests", "C", "C++", "安全"]
sections = st.lists(st.tuples(st.sampled_from(TITLES), st.text("ab", max_size=2)), max_size=5)
locks = st.sets(st.sampled_from(TITLES))


def markdown(pairs):
    return "".join(f"## {title}\n{body}\n" for title, body in pairs)


def test_order_of_overrides_own_rules_numbered_rules_and_decisions():
    rules = merge(
        repo("## Own\n## b!", "## A", "## R9: Nine\n## R2: Two\n## R5: c"),
        org("## A\n## B\n## C\n## B\n## D", "## Chosen"),
    ).rules
    assert [(rule.id, rule.scope, rule.overrides_org) for rule in rules] == [
        ("a", "org", False),
        ("b", "repo", True),
        ("R5", "repo", True),
        ("d", "org", False),
        ("own", "repo", False),
        ("R2", "repo", False),
        ("R9", "repo", False),
        ("decision--chosen", "org", False),
        ("decision--a", "repo", False),
    ]


def test_a_locked_rule_stays_and_the_attempt_is_reported():
    result = merge(
        repo("\n## SECRETS\nx", "", "## R1: Secrets"), org("## Secrets\ny"), ["secrets!"]
    )
    assert [(rule.body, rule.locked) for rule in result.rules] == [("y", True)]
    assert [(f.path, w.code, w.line) for f in result.files for w in f.warnings] == [
        (".forgejo/RULES.md", "locked-override", 2),
        (".provefab/rules.md", "locked-override", 1),
    ]


def test_a_lock_without_a_rule_binds_nobody():
    assert merge(repo("## Gone"), org("## A"), ["Gone"]) == merge(repo("## Gone"), org("## A"))


def test_an_invalid_file_drops_out_alone():
    result = merge(repo("## B", numbered="## R0: x"), org("## A"))
    assert [rule.id for rule in result.rules] == ["a", "b"]
    assert (result.files[-1].status, result.files[-1].error[:7]) == ("invalid", "line 1:")


def test_the_rules_repository_is_not_merged_with_itself():
    own = org("Intro\n## A")
    result = merge(own, own, ["A"])
    assert [(rule.scope, rule.locked) for rule in result.rules] == [("org", True)]
    assert (len(result.preambles), len(result.files)) == (1, 2)


def test_digest_vector():
    encoded = (
        "rulekeeper-digest-1\n"
        '["preamble","rules","org","# Rules"]\n'
        '["rule","rules","review","Review","Two approvals.\\nCafé.",["src/**"],false,"repo",true]\n'
    )
    result = merge(
        repo("## Review\npaths: src/**\nTwo approvals.\nCafé."), org("# Rules\n## Review")
    )
    assert result.digest == "sha256:" + hashlib.sha256(encoded.encode()).hexdigest()
    assert result.digest[7:] == "3d68973bb3473ac6d599c0fdad84a923c0ef835ba9263738fa3e2189b3183f6f"


def test_the_digest_ignores_what_agents_are_not_given():
    files = {
        ".gitea/RULES.md": "\ufeff## A  \r\nsources: x\r\nb\r\n",
        ".provefab/rules.md": "Intro\n## R1: C",
        ".gitea/triggers/t.md": "---\nname: t\ntrigger: t\n---\nt",
    }
    other = merge(layer("repo", files, commit="new"), "not_found")
    assert other.digest == merge(repo("## A\nb", numbered="## R1: C"), org()).digest


@seeded
@given(sections, sections, locks)
def test_each_heading_comes_whole_from_one_side(ours, theirs, locked):
    rules = merge(repo(markdown(ours)), org(markdown(theirs)), locked).rules
    assert len({rule.id for rule in rules}) == len(rules)
    assert list(dict.fromkeys(r.title for r in rules)) == list(dict(theirs + ours))
    for title in TITLES:
        own = [("repo", body) for name, body in ours if name == title]
        shared = [("org", body) for name, body in theirs if name == title]
        expected = shared if shared and (title in locked or not own) else own
        assert [(rule.scope, rule.body) for rule in rules if rule.title == title] == expected


@seeded
@given(sections, sections, sections, locks)
def test_digests_are_equal_exactly_when_the_rules_are(one, other, theirs, locked):
    merger = Merger(org(markdown(theirs)), locked)
    first, second = merger.merge(repo(markdown(one))), merger.merge(repo(markdown(other)))
    assert (first.digest == second.digest) == (first.rules == second.rules)
    assert first.digest == digest_of_lines(map(encode, (*first.preambles, *first.rules)))
    assert first == merger.merge(repo(markdown(one)))


@seeded
@given(sections, locks)
def test_an_unreadable_organisation_reveals_nothing(ours, locked):
    own = repo(markdown(ours))
    hidden, absent = merge(own, "not_readable", locked), merge(own, "not_found")
    assert (hidden.digest, hidden.rules) == (absent.digest, absent.rules)
    assert hidden.files[2:] == absent.files[2:]
    assert [(file.repository, file.path, file.status) for file in hidden.files[:2]] == [
        ("acme/.rules", "RULES.md", "not_readable"),
        ("acme/.rules", "DECISIONS.md", "not_readable"),
    ]
