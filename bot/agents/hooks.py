"""Decides what an agent is told or denied at each step, alike for every client."""

import asyncio
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from bot.agents import guard
from bot.agents.brief_text import GAP, applicable, compose, concerning, project_rules
from bot.agents.briefs import Briefer, applicable_within_limits
from bot.agents.checkout import LoadedBlock, Place, SessionCheckout, are_read
from bot.agents.clients import MAX_CHARACTERS, HookAnswer, Step
from bot.agents.store import Session
from bot.agents.triggers import Checker, introduction
from bot.base.bounded import TooCostly, WorkerLost, allowance, bounded
from bot.base.fingerprints import fingerprint
from bot.base.wording import count, paragraphs
from bot.changes.checking import check_diff
from bot.evidence.model import LearnedRule
from bot.operations import Call
from bot.publish.text import fitting, shorten
from bot.rules.config import Target
from bot.rules.digest import encode
from bot.rules.model import Preamble, Rule, TeamRules, Trigger
from bot.store.keys import PREFIX

KEPT_FOR_GUIDANCE = 4000  # Characters that an edit's rules cannot take from its triggers.
HELD = (
    "This change was not made yet, because it falls under rules that you have not seen. "
    "Check it against them, and then make it again; these rules will not hold it a second time."
)
BREACH = (
    "This change was not made, because it breaks a rule, and would fail the pull request's "
    "checks. Write it another way. If you must keep such a line, or it was there before, make "
    "the change again and tell the user: the same line is not held a second time."
)
MAX_BREACHES = 20
COMMITTED_SECONDS = 90 * 86_400  # Since a session last started on that block while it was current.
NEWER = "The generated block of team rules is out of date. Where they differ, these rules hold."

_WROTE_A_TEST = "wrote-a-test"
_CUT = " [cut for length]"


class HookSession:
    def __init__(
        self, call: Call, target: Target, checkout: SessionCheckout, step: Step, said: Sequence[str]
    ) -> None:
        """`said` are the agent's latest messages, from the client's transcript."""
        self.call, self.grant, self.view = call, call.grant, call.view
        self.target, self.checkout, self.step, self.said = target, checkout, step, said
        self.briefer = call.services.shared(Briefer)
        self._session = Session(call, step.session)
        self._handovers = Session(call, f"{step.session}\0\0handovers")

    async def answer(self) -> HookAnswer:
        match self.step.moment:
            case "start":
                return HookAnswer(await self._opening())
            case "prompt" if not self.step.subagent:
                await self._session.claim({}, new_turn=True)
                if self.target == "gemini":  # A subagent that was cancelled never hands back.
                    await self._handovers.forget()
            case "handover":
                await self._handovers.claim({}, new_turn=True)
            case "compaction":
                await (await self._context()).forget()
            case "tool":
                return await self._at_a_tool()
            case "stop":  # Only a team's own trigger is reason enough for another turn.
                return HookAnswer(guidance(await self._fired(built_in=False), MAX_CHARACTERS))
        return HookAnswer()

    async def _context(self) -> Session:
        """Where the rules that this agent has seen are noted. A subagent has its own context."""
        subagent = self.step.subagent
        if self.target == "gemini":  # Its subagents have no ids: one works between two handovers.
            handovers, _ = await self._handovers.claim({})
            subagent = str(handovers) if handovers % 2 else ""
        return Session(self.call, f"{self.step.session}\0{subagent}")

    async def _opening(self) -> str:
        if self.step.lost_its_context:
            await (await self._context()).forget()
        merged = self.view.rules
        block = None if self.step.skips_instructions else self.checkout.block_for(self.target)
        committed = await self._committed(block, remember=True)
        general = applicable(merged.rules, "implementation", ())
        loaded = [rule for rule in general if _version(rule) in committed]
        rules = [rule for rule in general if _version(rule) not in committed]
        preambles = [each for each in merged.preambles if _version(each) not in committed]
        is_newer = block and (rules or preambles) and not self._rules_in(block)
        notes = (
            NEWER if is_newer else "",
            "" if block else scoped_rules_note(sum(bool(rule.paths) for rule in merged.rules)),
            project_rules(concerning(await self.briefer.learned(self.grant), (), ()))[0],
        )
        room = room_after(MAX_CHARACTERS, *notes)
        approved = compose(rules, preambles, room, self.view.rulebook.is_hidden)
        await self.briefer.log(self.view, "implementation", approved, loaded)
        return paragraphs(approved.text, *notes)

    def _rules_in(self, block: LoadedBlock) -> TeamRules | None:
        """None if the block is out of date. A public one may lack the organisation's rules."""
        rules = self.view.rules_to_commit(withheld=block.digest != self.view.digest)
        return rules if rules.digest == block.digest else None

    async def _committed(self, block: LoadedBlock | None, remember: bool = False) -> set[str]:
        """The versions of the rules that the checkout's files hold, as far as the bot knows."""
        if block is None:
            return set()
        redis = self.call.services.redis
        key = f"{PREFIX}committed:{self.grant.repo.id}:{block.digest}"
        if (rules := self._rules_in(block)) is None:
            return set(str(await redis.get(key) or "").split())
        versions = {*map(_version, rules.rules), *map(_version, rules.preambles)}
        if remember:  # For when this block is out of date.
            await redis.set(key, " ".join(versions), ex=COMMITTED_SECONDS)
        return versions

    async def _at_a_tool(self) -> HookAnswer:
        step = self.step
        writes, reads = self._places(step.writes), self._places(step.reads)
        if step.can_deny and (reason := await self._forbidden(writes)):
            return HookAnswer(denial=reason)
        # Context arrives with the tool's result, so only a denial comes before the change.
        holds = writes and step.can_deny
        if holds:
            breaches = await self._breaches()
            rules = await self._rules(writes, (), room_after(MAX_CHARACTERS, breaches or HELD))
            if breaches or rules:
                return HookAnswer(denial=paragraphs(breaches or HELD, rules))
        if not step.can_add_context:
            return HookAnswer()
        fired = await self._fired()
        room = room_after(MAX_CHARACTERS, guidance(fired, KEPT_FOR_GUIDANCE))
        rules = "" if holds else await self._rules(writes, reads, room)
        return HookAnswer(paragraphs(rules, guidance(fired, room_after(MAX_CHARACTERS, rules))))

    def _places(self, paths: Sequence[str]) -> list[Place]:
        return [self.checkout.locate(path, self.step.cwd) for path in paths]

    async def _forbidden(self, writes: Sequence[Place]) -> str | None:
        for place in writes:
            if reason := guard.protection(place, self.view.cached.layer.scope):
                return reason
            await asyncio.sleep(0)  # A patch of many deep paths must not hold up other callers.
        code = [place.in_repo for place in writes if place.in_repo and guard.is_code(place.in_repo)]
        if not (self.view.config.test_first_guard and code):
            return None
        if any(map(guard.is_test, code)):
            await self._session.claim_once([_WROTE_A_TEST])
        elif _WROTE_A_TEST not in await self._session.given():
            return guard.TEST_FIRST
        return None

    async def _breaches(self) -> str:
        """Word what the rules' checks find in the edit, unless this agent has been told."""
        rules, scope = [r for r in self.view.rules.rules if r.checks], self.view.cached.layer.scope
        places = self._places([each.path for each in self.step.changes] if rules else [])
        changes = zip(self.step.changes, places, strict=False)
        files = [replace(each, path=place.in_repo) for each, place in changes if place.in_repo]
        found = []
        # The pull request is checked anyway, so an edit that cannot be is let through.
        with suppress(TooCostly, WorkerLost), allowance(self.grant.caller):
            found = (await bounded(check_diff, rules, scope, files, {})).breaches if files else []
        if not found:
            return ""
        named = {f"check:{fingerprint(b.rule.id, b.path, b.code)}": b for b in found[:MAX_BREACHES]}
        new = await (await self._context()).claim_once(named)
        said = dict.fromkeys(
            shorten(f"{b.rule.title}, in {b.path}:\n{b.text}", MAX_CHARACTERS // 4)
            for b in map(named.__getitem__, new)
        )
        return paragraphs(BREACH, *fitting(MAX_CHARACTERS // 2, said)) if new else ""

    async def _fired(self, built_in: bool = True) -> list[Trigger]:
        """Check the step's own text, and each message that has not been checked yet."""
        step, texts = self.step, []
        if self.said and not step.subagent:  # A subagent's event may name its parent's transcript.
            messages = {f"said:{fingerprint(t[:100])}": t for t in (*self.said, step.text) if t}
            new = await self._session.claim_once(messages)
            texts = [messages[name] for name in new if messages[name] != step.text]
        checker, fired = self.call.services.shared(Checker), []
        for text in filter(None, (*texts, step.text)):
            checked = await checker.check(self.call, step.session, text, built_in=built_in)
            fired += checked.fired
        return fired

    async def _rules(self, writes: Sequence[Place], reads: Sequence[Place], room: int) -> str:
        """These files' own rules that this agent has not seen. What does not fit stays due."""
        paths = [place.in_repo for place in (*writes, *reads) if place.in_repo]
        if not paths:
            return ""
        every = [rule for rule in self.view.rules.rules if rule.paths]
        scoped = await applicable_within_limits(self.grant, every, "implementation", paths)
        opened = are_read(every, paths) if reads else []
        active = await self.briefer.learned(self.grant)
        learned = [rule for rule in concerning(active, paths, ()) if rule.paths]
        if not (scoped or opened or learned):
            return ""
        context = await self._context()
        given = await context.given()
        learned = [rule for rule in learned if _name(rule) not in given]
        unseen = {_name(rule): rule for rule in (*scoped, *opened) if _name(rule) not in given}
        loaded, files = await self._in_own_files([*unseen.values()], opened, writes, reads)
        scoped = [rule for rule in scoped if _name(rule) in unseen and rule not in loaded]

        pointers = "\n".join(f"Read `{file}`, which holds rules for this file." for file in files)
        section, learned_ids = project_rules(learned)
        approved = compose(scoped, (), room_after(room, pointers, section))
        # If not even one fits, none ever will: the agent is told once that they were left out.
        shown: list[Rule | LearnedRule] = [*loaded, *(approved.rules or scoped)]
        shown += [rule for rule in learned if rule.id in learned_ids]
        if not shown or not await context.claim_once(map(_name, shown)):
            return ""  # A simultaneous edit may have brought them.
        if loaded or approved.rules:
            await self.briefer.log(self.view, "implementation", approved, loaded)
        return paragraphs(approved.text, pointers, section)

    async def _in_own_files(
        self,
        rules: Sequence[Rule],
        opened: Sequence[Rule],
        writes: Sequence[Place],
        reads: Sequence[Place],
    ) -> tuple[list[Rule], list[str]]:
        """Pick the rules that the checkout gives the agent, and the files to read for that."""
        block = self.checkout.block_for(self.target) if rules else None
        if block is None:
            return [], []
        committed, loaded, files = await self._committed(block), [], {}
        is_at_home = all(place.is_at_home for place in (*writes, *reads))
        for rule in (rule for rule in rules if _version(rule) in committed):
            own_file = self.checkout.own_file(self.target, rule) if is_at_home else None
            if block.has_scoped_rules or rule in opened or (own_file and reads):
                loaded.append(rule)
            elif own_file and self.target == "claude" and not self.checkout.started_below_root:
                # It loads that file after the change, unless it has read the file before.
                # From a subfolder it may not read it without asking, so there it gets the text.
                loaded.append(rule)
                files[f"{self.checkout.roots[0]}/{own_file}"] = True
        return loaded, list(files)


def _name(rule: Rule | LearnedRule) -> str:
    """Made from its words too, so that a rule that was changed counts as unseen."""
    words = rule.body if isinstance(rule, Rule) else rule.text
    return f"{rule.id}:{zlib.crc32(f'{rule.title} {words}'.encode())}"


def _version(item: Rule | Preamble) -> str:
    return fingerprint(encode(item))


def room_after(limit: int, *parts: str) -> int:
    return limit - sum(len(part) + len(GAP) for part in parts if part)


def guidance(fired: Iterable[Trigger], limit: int) -> str:
    """Triggers come by priority, so a cut takes the least important."""
    text = GAP.join(f"{introduction(trigger)}\n{trigger.content}" for trigger in fired)
    return text if len(text) <= limit else text[: limit - len(_CUT)] + _CUT


def scoped_rules_note(number: int) -> str:
    if not number:
        return ""
    return (
        f"This repository also has {count(number, 'rule')} for certain paths, "
        "shown when you first touch a matching file."
    )
