"""The triggers that every repository has, and how files replace them."""

from typing import get_args

from bot.cache.reader import View
from bot.rules.model import Priority, Trigger

_APOSTROPHE = "['\N{RIGHT SINGLE QUOTATION MARK}]?"

BUILT_IN = (
    Trigger(
        name="test-first",
        pattern=(
            f"simple enough|too trivial|do(?:es)?(?:n{_APOSTROPHE}t| not) need (?:a |any )?test"
            "|skip(?:ping)? (?:the )?test|no tests? (?:is |are )?needed|tests? later"
        ),
        priority="high",
        frequency="once",
        content=(
            "Small changes break too, so this project tests them as well. Write a test that fails "
            "without the change, see it fail, and then write the code that makes it pass."
        ),
    ),
    Trigger(
        name="no-impl-before-spec",
        pattern=(
            "let me just implement|code first|start with the implementation"
            "|implement (?:it |this )?first"
        ),
        priority="high",
        frequency="per-turn",
        content=(
            "In this project the expected behaviour is written down before the code. State it as a "
            "test or a short specification, and implement only after that."
        ),
    ),
    Trigger(
        name="yagni",
        pattern=(
            "might need (?:it |this |that |them )?later|future[- ]?proof|just in case"
            "|extensible for"
        ),
        priority="medium",
        frequency="cooldown:3",
        content=(
            "This project builds what today's task needs. Leave out options, layers and extension "
            "points that nothing uses yet: they are easier to add once the need is known."
        ),
    ),
)
_PRIORITIES: tuple[Priority, ...] = get_args(Priority)


def triggers_in_force(view: View) -> tuple[Trigger, ...]:
    """By priority, then name. A repository's replace its organisation's, and both replace ours."""
    layers = [cached.layer for cached in (view.org_rules, view.cached) if cached]
    written = [file.document.trigger for layer in layers for file in layer.files]
    by_name = {trigger.name.casefold(): trigger for trigger in (*BUILT_IN, *written) if trigger}
    for name in view.config.disabled_triggers:
        by_name.pop(name.strip().casefold(), None)
    return tuple(sorted(by_name.values(), key=lambda t: (_PRIORITIES.index(t.priority), t.name)))
