"""Checking an agent's words against the triggers."""

from pydantic import BaseModel, Field

from bot.rules.model import Priority
from bot.web.operations.registry import Call, operation


class CheckRequest(BaseModel):
    session: str = Field(
        min_length=1, max_length=200, description="Any id that stays the same in a conversation."
    )
    text: str = Field(description="Your latest output. Its last 2,000 characters are checked.")


class Fired(BaseModel):
    name: str
    priority: Priority
    content: str


class CheckReply(BaseModel):
    turn: int = Field(description="How many checks this session has made, this one included.")
    fired: list[Fired] = Field(description="Guidance to follow, the highest priority first.")
    timed_out: list[str] = Field(description="Triggers whose patterns were too slow to check.")


@operation("POST", "triggers/check")
async def check_triggers(call: Call, request: CheckRequest) -> CheckReply:
    """Call once a turn with the plan, explanation or code that you just wrote, before you act on
    it. Returns the team's guidance for the pitfalls that the text shows, such as skipping tests;
    usually there is none. Use the same session id through a conversation, so that guidance is
    not repeated.
    """
    checked = await call.checker.check(call.grant, call.view, request.session, request.text)
    return CheckReply(
        turn=checked.turn,
        fired=[Fired(name=t.name, priority=t.priority, content=t.content) for t in checked.fired],
        timed_out=[trigger.name for trigger in checked.timed_out],
    )
