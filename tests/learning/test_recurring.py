"""Learning without a model, on invented remarks."""

import random
from itertools import chain

import pytest

from bot.evidence.model import Cluster, Wording
from bot.learning.clusters import find_clusters
from bot.learning.recurring import find_recurring
from bot.learning.words import repeats
from tests.learning.history import LOGGER_REMARKS, POOL_LESSONS, UTC_REMARKS, observation, remark

ADVICE = "Always verify the suggested patch against the current code before you commit it."
UNRELATED = [
    "Why does the cache expire after five minutes?",
    "This branch looks unreachable to me.",
    "The button is misaligned on narrow screens.",
    "Could the migration run in batches?",
    "Please move the fixture next to its only user.",
    "We could stream the upload rather than buffer it.",
]
ALIKE = [
    UTC_REMARKS,
    LOGGER_REMARKS,
    POOL_LESSONS,
    [f"Check the middleware chain before {verb} auth routes" for verb in ("changing", "editing")]
    * 2,
    [
        "Pin the base image, because a new tag can break the nightly build at any time.",
        "Make sure to pin the base `image`.",
        "It would be nice to pin base images.",
        "Thanks, but the base image should be pinned, so that builds stay the same.",
    ],
    ["Don't log access tokens.", "Access tokens should not be logged."] * 2,
    ["Handlers must not open sockets.", "Handlers never open sockets."] * 2,
    [
        "nit:\nPass the tenant context to every query",
        "abc1234def\n\nPass the tenant context to the query.",
        "```suggestion\nq(ctx)\n```\nPlease pass the tenant context to queries.",
        "This leaks rows.\n\nCould you pass the tenant context to this query?",
    ],
    [
        "Run this import inside a transaction.",
        "Run the import inside a transaction on staging",
        "New imports must run inside a transaction",
        "Run imports inside a transaction",
    ],
    ["Wrap visible strings in `gettext()`", "Wrap this visible string in gettext."] * 2,
    ["Good error messages name the cause.", "A good error message names its cause."] * 2,
    ["Please add a docstring.", "Add a docstring here"] * 2,
    ["When retrying, close the old socket.", "Close the old socket\nwhen retrying."] * 2,
    ["Bitte Zeitstempel in UTC speichern", "Zeitstempel bitte immer in UTC speichern."] * 2,
    ["Добавьте тест для этой функции", "Пожалуйста, добавьте тест для функции"] * 2,
    ["请为这个函数添加单元测试", "为这个函数添加单元测试。"] * 2,
]


def remarks(bodies):
    """One remark a pull request."""
    return [remark(number, body) for number, body in enumerate(bodies)]


def groups(bodies):
    """Group the texts, which must come out alike as review comments and as observations."""
    seen = [observation(number, body) for number, body in enumerate(bodies)]
    of_reviews, of_observations = (
        sorted(sorted(int(each[1:]) for each in group.evidence) for group in find_recurring(said))
        for said in (remarks(bodies), seen)
    )
    assert of_reviews == of_observations
    return of_reviews


def conventions(found):
    return [cluster.wording for cluster in find_recurring(found)]


@pytest.mark.parametrize("bodies", ALIKE)
def test_nearly_the_same_words_recur(bodies):
    assert groups(bodies + UNRELATED) == [[0, 1, 2, 3]]
    assert groups(bodies[:2] + UNRELATED) == []


def test_the_rule_is_the_plainest_usual_sentence_as_it_was_written():
    (rule,) = conventions(remarks(UTC_REMARKS))
    assert (rule.title, rule.text) == (UTC_REMARKS[3].rstrip("."), UTC_REMARKS[3])
    assert (rule.paths, rule.worded) == (("src/billing/**/*.py",), True)


@pytest.mark.parametrize("body", ["Could you set a timeout on the HTTP request?", "Fix the typo."])
def test_a_question_or_a_scrap_recurs_but_is_no_rule(body):
    assert [rule.worded for rule in conventions(remarks([body] * 4))] == [False]


def test_repeats_within_two_pull_requests_do_not_recur():
    assert find_recurring(remark(number, pull=number % 2) for number in range(10)) == []


@pytest.mark.parametrize(
    "body",
    [
        "Thanks!",
        "LGTM 👍",
        "Same here",
        "Same as above, please fix.",
        f"LGTM\n\n{ADVICE}",
        f"```suggestion\nx = 1\n```\n{ADVICE}",
        "Looks good to me, thank you for the quick fix @sam",
        "Nice work, great catch!",
        "Ship it! :rocket:",
        "See [redacted]",
        "> Store timestamps in UTC.\n\nAgreed",
        "https://example.org/pulls/4#issuecomment-12",
        "```\nunclosed block of code",
        "",
    ],
)
def test_courtesies_quotes_and_links_teach_nothing(body):
    assert groups([body] * 6) == []


@pytest.mark.parametrize(
    ("advice", "other"),
    [
        ("Use tabs, not spaces.", "Use spaces, not tabs."),
        ("Indent with tabs.", "Indent with spaces."),
        ("Add a trailing comma.", "Remove the trailing comma."),
        ("Always squash fixup commits.", "Never squash fixup commits."),
        ("Mock the database in unit tests.", "Please don't mock the database in unit tests."),
        ("Prefer pathlib over os.path.", "Prefer os.path over pathlib."),
        ("Use a tuple instead of a list.", "Use a list instead of a tuple."),
        ("Replace assert with require.", "Replace require with assert."),
        ("Validate input before saving.", "Validate input after saving."),
        ("Enable caching for avatars.", "Disable caching for avatars."),
        ("The session cache is thread-safe.", "The session cache is not thread-safe."),
        ("Use wildcard imports.", "Avoid wildcard imports."),
        ("Missing semicolon.", "Unnecessary semicolon."),
        ("If the row is absent, raise NotFound.", "If the row is absent, don't raise NotFound."),
        ("Indent all nested YAML list items by 2.", "Indent all nested YAML list items by 4."),
        ("Use === rather than ==", "Use == rather than ==="),
        ("Trailing commas are required.", "Trailing commas are forbidden."),
        ("Write lambdas with type hints.", "Write lambdas without type hints."),
        ("Convert tabs to spaces.", "Convert spaces to tabs."),
        (
            "Delete old local branches with `git branch -d`",
            "Delete old local branches with `git branch -D`",
        ),
        (
            "Mark every cached billing record as mutable",
            "Mark every cached billing record as immutable",
        ),
        (
            "Sort imported module names in ascending order",
            "Sort imported module names in descending order",
        ),
        ("Use tabs because the checker demands it", "Use spaces because the checker demands it"),
        ("Raise an error if the row is absent", "Raise an error unless the row is absent"),
        ("Write keywords as `SELECT` in queries", "Write keywords as `select` in queries"),
        ("Use lowercase for table column names", "Table column names must be uppercase"),
        ("Mock the database in unit tests", "Mocking the database in unit tests is bad"),
        ("Log errors and don't retry", "Don't log errors"),
        ("Log errors that are not expected", "Don't log errors"),
        ("This query is slow, so add an index", "This query is slow, so cache the result"),
        ("Files changed since the release need a note", "Files changed since Monday need review"),
        ("Catch errors so that they are logged", "Catch errors so that they are not logged"),
        ("Wildcard imports in tests", "Avoid:\nWildcard imports in tests"),
        ("Logge den ganzen Request", "Logge den ganzen Request nicht"),
        ("请使用全局变量", "请不要使用全局变量"),
        ("Add a docstring to every public function.", "Add type hints to every public function."),
    ],
)
def test_different_advice_in_the_same_words_stays_apart(advice, other):
    assert groups([advice, other] * 2) == []
    assert groups([advice, other] * 3) == [[0, 2, 4], [1, 3, 5]]
    other = other.replace("\n", " ")  # A rule's text is one line.
    assert not repeats(advice, other) and not repeats(other, advice)


def test_a_closing_sentence_does_not_join_two_opposites():
    bodies = [f"Indent with {what}. See the style guide." for what in ("tabs", "spaces")]
    assert groups(bodies * 3) == [[0, 2, 4], [1, 3, 5]]


def test_a_vague_remark_does_not_join_two_opposites():
    bodies = ["Store timestamps as integers.", "Store timestamps as strings."] * 2
    assert max(map(len, groups([*bodies, *["Store timestamps."] * 3]))) == 5


@pytest.mark.parametrize(
    "form",
    [
        "{remark}\n\n<details>\n<summary>Prompt for agents</summary>\n\n{advice}\n</details>",
        "{remark} <DETAILS open>{advice}",
        "{remark}\r\n\r\n---\r\n<sub>{advice}</sub>",
        "{remark}\n\n{advice}",
        "{remark}\r\n{advice}",
        "_{advice}_\n\n{remark}",
        "{remark}\n```\nx = 1\n```\n{advice}",
    ],
)
def test_what_a_tool_repeats_beside_unrelated_remarks_teaches_nothing(form):
    bodies = [form.format(remark=said, advice=ADVICE) for said in UTC_REMARKS + UNRELATED]
    assert groups(bodies) == [[0, 1, 2, 3]]


@pytest.mark.parametrize("form", ["{advice}\n\n{remark}", "{remark} {advice}"])
def test_what_a_person_repeats_still_counts(form):
    bodies = [form.format(remark=said, advice=ADVICE) for said in UNRELATED]
    assert [rule.text for rule in conventions(remarks(bodies))] == [ADVICE]


def test_the_best_supported_comes_first_in_any_order_of_the_input():
    found = remarks([*chain(*ALIKE), *UNRELATED, *["Pin every dependency."] * 6])
    assert find_recurring(random.Random(1).sample(found, len(found))) == find_recurring(found)
    assert [rule.units for rule in find_recurring(found)] == [6, *[4] * len(ALIKE)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Please always store the timestamp in UTC", True),
        ("Do not call the payment provider from request handlers.", True),
        ("Call the payment provider from the request handler.", False),
        ("Store passwords as hashes.", False),
        ("", False),
    ],
)
def test_a_long_rule_holds_each_of_its_sentences(text, expected):
    handbook = (
        "Time\nWe bill in many countries. Always store timestamps in UTC, and convert them for "
        "display.\n\n- Never call the payment provider from a request handler."
    )
    assert repeats(handbook, text) is expected


async def test_the_public_wording_comes_from_three_reviews_or_is_absent():
    seen = [observation(n, "Store timestamps in UTC zone.") for n in range(5)]
    (cluster,) = await find_clusters([*seen, remark(1), remark(2), remark(3)])
    assert (cluster.wording.text, cluster.public_wording.text) == (seen[0].text, remark(1).text)
    assert (await find_clusters([*seen, remark(1), remark(2)]))[0].public_wording is None


async def test_an_earlier_release_s_rule_grows_and_stands_until_a_remark_changes():
    wording = Wording(title="UTC", text="Keep time in UTC.", paths=(), worded=True)
    old = Cluster(evidence=("c1", "c2", "c3"), wording=wording, public_wording=wording)
    evidence = [remark(1, "No local time!"), remark(2, "Greenwich only."), *map(remark, (3, 4, 5))]
    (kept,) = await find_clusters(evidence, stored=[old])
    assert (kept.wording, kept.evidence) == (wording, ("c1", "c2", "c3", "c4", "c5"))
    assert await find_clusters(evidence, stored=[kept]) == (kept,)
    for changed in (evidence[1:], [remark(1, "Edited."), *evidence[1:]]):
        (found,) = await find_clusters(changed, stored=[kept])
        assert found.evidence == ("c3", "c4", "c5")
