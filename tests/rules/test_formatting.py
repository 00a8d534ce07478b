import pytest

from bot.rules.formatting import text_key


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("Use UTC\r\nfor times.", "Use  UTC for times", True),
        ("* One\n  more\n\n* Two", "- One more\n- Two", True),
        ("Caf\u00e9", "Cafe\u0301", True),
        ("Run `git branch -d`.", "Run `git branch -D`.", False),
        ("Write SELECT.", "Write select.", False),
        ("You must test.", "You should test.", False),
        ("Indent by `  `", "Indent by ` `", False),
        ("```\nif a:\n  b\nc\n```", "```\nif a:\n  b\n  c\n```", False),
        ("Run git add .", "Run git add", False),
    ],
)
def test_the_same_text(one, other, is_same):
    assert (text_key(one) == text_key(other)) == is_same
