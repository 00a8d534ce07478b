"""What each agent session has been given, and at which turn."""

import hashlib
import time
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json, to_json

from bot.base.sharing import Batcher
from bot.operations import Call
from bot.services import Services
from bot.store.keys import PREFIX

SESSION_SECONDS = 7 * 86_400  # Since its last use.
MAX_SESSIONS = 1000  # Of one token in one repository. One more ends the least recently used.
NEVER_AGAIN = 10**9  # As a number of turns to wait.

_CLAIM = """
local now, seconds, most = ARGV[2], ARGV[3], ARGV[4]
local outcomes, indexes = {}, {}
for i, request in ipairs(cjson.decode(ARGV[1])) do
  local index, key, new_turns, claims = unpack(request)
  local turn = redis.call('HINCRBY', key, 'turn', new_turns)
  local outcome = {turn}
  for _, claim in ipairs(claims) do
    local last = redis.call('HGET', key, claim[1])
    if not last or turn - last >= claim[2] then
      redis.call('HSET', key, claim[1], turn)
      table.insert(outcome, claim[1])
    end
  end
  redis.call('EXPIRE', key, seconds)
  redis.call('ZADD', index, now, key)
  outcomes[i], indexes[index] = outcome, true
end
for index in pairs(indexes) do
  for _ = most + 1, redis.call('ZCARD', index) do
    redis.call('DEL', redis.call('ZPOPMIN', index)[1])
  end
  redis.call('EXPIRE', index, seconds)
end
return cjson.encode(outcomes)
"""


def sessions_key(repo_id: int, caller: str) -> str:
    """Sorted set, expiring: the keys of a caller's sessions, by the time of their last use."""
    return f"{PREFIX}session:{repo_id}:{caller}"


_Request = tuple[str, str, int, list[tuple[str, int]]]


def _claims(services: Services) -> Batcher[_Request, list[Any]]:
    script = services.redis.register_script(_CLAIM)

    async def send(requests: list[_Request]) -> Any:
        arguments = (to_json(requests), time.time(), SESSION_SECONDS, MAX_SESSIONS)
        return from_json(await script(args=arguments))

    return Batcher(send)


class Session:
    """An expiring hash: the turn, and the turn at which each trigger or rule was last given."""

    def __init__(self, call: Call, name: str) -> None:
        self._services = call.services
        self._index = sessions_key(call.grant.repo.id, call.grant.caller)
        self._key = f"{self._index}:{hashlib.sha256(name.encode()).hexdigest()[:32]}"

    async def claim(self, waits: dict[str, int], new_turn: bool = False) -> tuple[int, list[str]]:
        """Return the turn, and the names that were due. Of simultaneous claims to one, one wins.

        A name that was given at turn 1, with a wait of 3, is due again at turn 4.
        """
        request = (self._index, self._key, int(new_turn), list(waits.items()))
        turn, *granted = await self._services.shared(_claims).submit(request)
        return turn, granted

    async def claim_once(self, names: Iterable[str]) -> list[str]:
        """Note these as given for good, and return those that are new."""
        return (await self.claim(dict.fromkeys(names, NEVER_AGAIN)))[1]

    async def given(self) -> set[str]:
        names: Any = await self._services.redis.hkeys(self._key)
        return set(names)

    async def forget(self) -> None:
        await self._services.redis.delete(self._key)
