import pytest
from pydantic import BaseModel

from bot.model.errors import BadReply
from bot.model.replies import final_answer

ASKED = 'Answer with {"notes":{"2":"..."}}, or {"notes":{}} if there are none.'
EXAMPLE, DRAFT, FINAL = (f'{{"notes": {{"2": "{text}"}}}}' for text in ("...", "draft", "final"))
REASONING = [
    "<think>{}</think>",
    "<thinking>{}</thinking>",
    "<thought>{}</thought>",
    "<reasoning>{}</reasoning>",
    "[THINK]{}[/THINK]",
    "<|channel>thought\n{}<channel|>",
    "<|channel|>analysis<|message|>{}<|end|><|channel|>final<|message|>",
    "{}</think>",
]


class Notes(BaseModel):
    notes: dict[int, str]


def note_in(reply):
    return final_answer(reply, ASKED, Notes).notes.get(2)


@pytest.mark.parametrize("around", [*REASONING, "Let me see: {}. So:\n", "<unknown>{}</unknown>"])
@pytest.mark.parametrize("thought", [EXAMPLE, DRAFT, '{"notes": {"2": "unfinis', "{a, b}"])
def test_what_comes_before_the_answer_is_passed_over(around, thought):
    assert note_in(around.format(thought) + FINAL) == "final"


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{FINAL}\n```",
        f'{FINAL} I hope {{this}} helps, as {{"other": 1}} and {{}} would not.',
        f"{FINAL} This follows {EXAMPLE}.",
        f"{FINAL}<reasoning>At first I had {DRAFT}</reasoning>",
        FINAL.replace("}}", ', "3": "Strip </think> and <think> from {\\"notes\\": {}}"}}'),
    ],
)
def test_what_stands_after_or_inside_the_answer_does_not_replace_it(reply):
    assert note_in(reply) == "final"


def test_an_empty_answer_that_the_instructions_show_is_an_answer():
    assert note_in('{"notes": {}}') is None


@pytest.mark.parametrize(
    "reply",
    [
        *(around.format(DRAFT) + "I cannot say." for around in REASONING),
        f"<think>{DRAFT}",
        EXAMPLE,
        EXAMPLE.replace("2", "4"),
        f"{DRAFT} No, rather: {FINAL[:-1]}",
        f"{DRAFT} No, rather: {{'notes': {{}}}}",
        f'{DRAFT} No, rather: {{"notes": "none"}}',
        "",
        pytest.param('{"notes":' * 100_000, id="endless"),
    ],
)
def test_without_a_sound_final_answer_no_draft_or_example_is_taken(reply):
    with pytest.raises(BadReply, match="not the JSON object"):
        note_in(reply)
