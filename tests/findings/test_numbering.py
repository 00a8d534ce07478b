from bot.findings.numbering import Taken
from tests.findings.samples import R1, R3, claim, reviewed


def current(record):
    return [finding.number for finding in record.findings if finding.is_current]


def test_a_finding_keeps_its_number_when_it_moves_goes_and_returns():
    record, _ = reviewed(None, claim("Use `UTC` on line 4.", 4), claim("No test"))
    record, numbers = reviewed(record, claim("New"), claim("use  UTC on line 9", 9), commit="b")
    assert (numbers, current(record), record.findings[0].line) == ([3, 1], [1, 3], 9)

    record, numbers = reviewed(record, claim("Newer"), claim("No test"), commit="c")
    assert (numbers, current(record)) == ([4, 2], [2, 4])


def test_other_words_another_file_or_another_rule_make_another_finding():
    record, _ = reviewed(None, claim("Use <", rule=R1))
    others = claim("Use <="), claim("Use <", path="cli.py"), claim("Use <", rule=R3)
    assert reviewed(record, *others)[1] == [2, 3, 4]


def test_equal_texts_keep_their_order_when_one_moves_onto_the_line_of_the_next():
    record, _ = reviewed(None, claim("Naive time", 10), claim("Naive time", 20))
    record, numbers = reviewed(record, claim("Naive time", 30), claim("Naive time", 20), commit="b")
    assert numbers == [2, 1]
    assert reviewed(record, claim("Naive time", 29), commit="c")[1] == [2]


def test_a_repeated_report_and_a_repeat_within_one_change_nothing():
    claims = claim("One"), claim("one."), claim("Two", rule=R1)
    record, numbers = reviewed(None, *claims)
    assert numbers == [1, 1, 2]
    assert reviewed(record, *claims) == (record, numbers)


def test_a_finding_stands_until_every_reviewer_who_reported_it_has_dropped_it():
    record, _ = reviewed(None, claim("Both", rule=R1), claim("First only"))
    record, numbers = reviewed(record, claim("Both"), claim("First only", 50), by="two")
    assert (numbers, current(record), record.findings[0].rule) == ([1, 3], [1, 2, 3], R1)

    record, _ = reviewed(record, commit="b")
    assert current(record) == [1, 3]
    assert current(reviewed(record, by="two", commit="b")[0]) == []


def test_numbers_that_the_conversation_uses_are_never_given_out():
    record, numbers = reviewed(None, claim("After a wipe"), taken=Taken(3, frozenset({5})))
    assert (numbers, record.lost_up_to) == ([6], 3)

    typed_ahead = Taken(6, frozenset({7, 70}))
    assert reviewed(record, claim("A"), claim("B"), taken=typed_ahead)[1] == [8, 9]
    older_backup = Taken(12)
    assert reviewed(record, claim("A"), taken=older_backup)[1] == [13]
