from bot.evidence.model import Cluster, Wording
from bot.learning.lifecycle import Facts, track
from bot.proposals.store import Proposed
from bot.proposals.verdicts import Verdicts
from bot.rules.model import Layer, RuleFile
from bot.rules.parse import parse
from tests.learning.history import NOW, observation, remark

TEXT = "Store timestamps in UTC."


def verdicts(today="", **proposed):
    file = RuleFile(path="RULES.md", format="team", document=parse(today.encode(), "team"))
    layer = Layer(scope="repo", repository="a/b", branch="main", commit="c", files=(file,))
    if not proposed:
        return Verdicts({}, layer)
    versions = parse(f"## UTC\n{TEXT}".encode(), "team").sections
    return Verdicts({9: [Proposed(id="L00000000", versions=versions, **proposed)]}, layer)


def tracked(*groups, previous=(), outdated=(), judged=None, text=TEXT):
    wording = Wording(title="UTC", text=text, paths=(), worded=True)
    clusters = [
        Cluster(evidence=[e.id for e in group], wording=wording, public_wording=None)
        for group in groups
    ]
    evidence = {e.id: e for group in groups for e in group}
    changes = dict.fromkeys(outdated, "`load` was renamed.")
    return track(previous, clusters, Facts(evidence, changes, judged or verdicts(), NOW))


def remarks(*numbers, days_old=1):
    return [remark(number, days_old=days_old) for number in numbers]


def test_a_fourth_unit_activates_and_the_id_outlasts_its_first_evidence():
    (three,) = tracked([*remarks(1, 2, 3), remark(30, pull=3)])
    (four,) = tracked(remarks(1, 2, 3, 4), previous=[three])
    (later,) = tracked(remarks(3, 4, 5, 6), previous=[four])
    assert [t.rule.status for t in (three, four, later)] == ["pending", "active", "active"]
    assert three.rule.id == four.rule.id == later.rule.id


def test_when_a_rule_splits_the_larger_part_keeps_the_id():
    whole = tracked(remarks(*range(1, 8)))
    small, large = tracked(remarks(1, 2, 3), remarks(4, 5, 6, 7), previous=whole)
    assert large.rule.id == whole[0].rule.id != small.rule.id


def test_a_rule_needs_evidence_from_the_last_90_days():
    old = remarks(1, 2, 3, 4, days_old=91)
    assert tracked(old)[0].rule.status == "inactive"
    assert tracked([*old, remark(5, days_old=89)])[0].rule.status == "active"


def test_one_person_s_sessions_activate_it_for_that_person_only():
    own = [observation(number) for number in range(1, 5)]
    (rule,) = tracked(own)
    assert [rule.as_seen_by(p).status for p in ("user:1", "user:2")] == ["active", "pending"]
    assert tracked([*own, observation(5, person="user:2")])[0].only_for is None
    assert tracked(remarks(1, 2, 3, 4))[0].only_for is None


def test_what_one_person_asks_for_or_accepts_is_that_person_s_alone():
    request = remark(1, kind="request", person="user:1")
    assert tracked([request])[0].only_for == "user:1"
    assert tracked([request, observation(2), observation(3)])[0].only_for == "user:1"
    accepted = [remark(number, kind="finding", person="user:1") for number in range(4)]
    assert tracked(accepted)[0].only_for == "user:1"
    assert tracked([*accepted, remark(5, kind="finding", person="user:2")])[0].only_for is None
    # An earlier release stored no account, and a login is no caller's name.
    assert tracked([remark(1, kind="request")])[0].only_for == "reviewer"


def test_after_a_change_of_code_only_new_evidence_brings_it_back():
    before = tracked(remarks(1, 2, 3, 4, 5))
    halted = tracked(remarks(2, 3, 4, 5), previous=before, outdated=["c1"])
    still = tracked(remarks(2, 3, 4, 5), previous=halted, outdated=["c1"])
    back = tracked([*remarks(2, 3, 4, 5), remark(6)], previous=still, outdated=["c1"])
    steps = [(t.rule.id, t.rule.status) for (t,) in (halted, still, back)]
    assert steps == [(before[0].rule.id, s) for s in ("inactive", "inactive", "active")]


def test_a_refusal_covers_shared_evidence_and_repeated_text_but_not_the_opposite():
    refused = verdicts(evidence={"c1"}, merged=False)

    def status(first, text):
        return tracked(remarks(first, 5, 6, 7), judged=refused, text=text)[0].rule.status

    assert status(1, "Something else entirely.") == "refused"
    assert status(2, "Always store a timestamp in UTC.") == "refused"
    assert status(2, "Do not store timestamps in UTC.") == "active"


def test_a_merged_rule_is_adopted_while_some_version_of_it_is_in_the_file():
    def status(today):
        judged = verdicts(today, evidence={"c1"}, merged=True)
        return tracked(remarks(1, 2, 3, 4), judged=judged)[0].rule.status

    assert status(f"## Time\n{TEXT}") == status("## UTC\nReworded.") == "adopted"
    assert status("## Invalid\npaths:\nNo pattern.") == "adopted"
    assert status("## Other\nSomething else.") == "refused"
