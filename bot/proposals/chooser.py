"""Picks the drafts that go into a proposal."""

from collections.abc import Iterable, Sequence

from bot.proposals.editing import is_writable
from bot.proposals.model import MAX_RULES, Draft, Known, LeftOut, SameAdvice, Selection
from bot.proposals.verdicts import Verdicts
from bot.rules.headings import heading_key
from bot.rules.instructions import Instruction
from bot.rules.model import TeamRules

COMPARED_AT_ONCE = 10
STATED = "Another rule or an agent file already has its text or heading."
UNWRITABLE = "A rule file would not read it back as one rule."


class Chooser:
    """Sorts drafts into what is proposed and what needs no proposal."""

    def __init__(
        self,
        in_force: TeamRules,
        verdicts: Verdicts,
        same_advice: SameAdvice,
        instructions: Iterable[Instruction] = (),
    ) -> None:
        self._verdicts, self._same_advice = verdicts, same_advice
        self._headings = {heading_key(rule.title) for rule in in_force.rules}
        texts = [(preamble.text, preamble.scope) for preamble in in_force.preambles]
        texts += [(f"{rule.title}\n{rule.body}", rule.scope) for rule in in_force.rules]
        texts += [(f"{each.title}\n{each.body}", "repo") for each in instructions if each.body]
        self.known = (*verdicts.texts, *(Known(t, None, scope == "org") for t, scope in texts))

    def undecided(self, drafts: Iterable[Draft]) -> list[Draft]:
        return [d for d in drafts if not self._verdicts.on(d.id, (e.id for e in d.evidence))]

    async def choose(self, drafts: Iterable[Draft], room: int = MAX_RULES) -> Selection:
        """Take the drafts best first."""
        chosen, ahead = Selection(), self.undecided(drafts)
        # Comparing can cost a model's call, so it stops once the proposal is full.
        while ahead and not chosen.waiting:
            batch, ahead = ahead[:COMPARED_AT_ONCE], ahead[COMPARED_AT_ONCE:]
            found = await self._same_advice([draft.text for draft in batch], self.known)
            for draft, same in zip(batch, found, strict=True):
                if same and same.verdict:
                    continue
                if not is_writable(draft):
                    chosen.left_out.append(LeftOut(draft, UNWRITABLE))
                elif same or await self._is_twin(draft, chosen.rules):
                    chosen.left_out.append(LeftOut(draft, STATED))
                elif len(chosen.rules) < room:
                    chosen.rules.append(draft)
                else:
                    chosen.waiting += 1
        chosen.waiting += len(ahead)
        chosen.rules.sort(key=lambda rule: (rule.origin != "request", -len(rule.one_per_unit)))
        return chosen

    async def _is_twin(self, draft: Draft, taken: Sequence[Draft]) -> bool:
        # A rule under the heading of an organisation's rule would also switch that one off.
        if heading_key(draft.title) in self._headings | {heading_key(t.title) for t in taken}:
            return True
        # An agent's wording of some remarks takes the place of ours.
        suggested = {e.id for t in taken if t.origin == "suggestion" for e in t.evidence}
        if draft.origin != "suggestion" and draft.rests_on(suggested):
            return True
        # The model has read its own rules together.
        others = [Known(each.text) for each in taken if {each.origin, draft.origin} != {"model"}]
        return any(await self._same_advice([draft.text], others))
