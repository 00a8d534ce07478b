"""What each agent session has been given, and at which turn."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from redis.asyncio import Redis

from bot.batching import Batcher

SESSION_SECONDS = 7 * 86_400  # Since its last use.
NEVER_AGAIN = 10**9  # As a number of turns to wait.

_CLAIM = """
local outcomes = {}
for i, request in ipairs(cjson.decode(ARGV[2])) do
  local key = KEYS[i]
  local turn = redis.call('HINCRBY', key, 'turn', request[1])
  local outcome = {turn}
  for _, claim in ipairs(request[2]) do
    local last = redis.call('HGET', key, claim[1])
    if not last or turn - last >= claim[2] then
      redis.call('HSET', key, claim[1], turn)
      table.insert(outcome, claim[1])
    end
  end
  redis.call('EXPIRE', key, ARGV[1])
  outcomes[i] = outcome
end
return cjson.encode(outcomes)
"""


class Claim(NamedTuple):
    name: str
    wait: int = NEVER_AGAIN  # Given at turn 1 with a wait of 3, it is due again at turn 4.


_Request = tuple[str, int, Sequence[Claim]]


class Sessions:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._script = redis.register_script(_CLAIM)
        self._batcher: Batcher[_Request, list[Any]] = Batcher(self._send)

    async def claim(
        self, key: str, claims: Sequence[Claim] = (), new_turn: bool = False
    ) -> tuple[int, list[str]]:
        """The turn, and the names that were due. Of simultaneous claims to a name, one wins."""
        turn, *granted = await self._batcher.submit((key, int(new_turn), claims))
        return turn, granted

    async def given(self, key: str) -> set[str]:
        names: Any = await self._redis.hkeys(key)
        return set(names)

    async def forget(self, key: str, prefix: str) -> None:
        if names := [name for name in await self.given(key) if name.startswith(prefix)]:
            await self._redis.hdel(key, *names)

    async def _send(self, requests: list[_Request]) -> list[list[Any]]:
        keys = [request[0] for request in requests]
        details = json.dumps([request[1:] for request in requests])
        outcomes: list[list[Any]] = json.loads(await self._script(keys, [SESSION_SECONDS, details]))
        return outcomes
