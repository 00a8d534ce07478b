"""Keeps in the findings comment which number each of the bot's own findings has. No I/O.

After a wipe of Redis, that ties the team's answers to their lines again. Any writer can edit the
comment, so the list is signed.
"""

import hmac
import re
from dataclasses import dataclass

from bot.findings.model import Record

_SEALED = re.compile(r"^<!-- numbers: ([0-9a-f= ]+); ([0-9a-f]{64}) -->", re.MULTILINE)


@dataclass(frozen=True)
class Seal:
    secret: str
    repo_id: int
    pull: int

    def line_for(self, record: Record) -> str:
        listed = " ".join(f"{f.number}={f.key}" for f in record.findings if f.key)
        return listed and f"\n\n<!-- numbers: {listed}; {self._signature(listed)} -->"

    def keys_in(self, body: str) -> dict[int, str]:
        for listed, signature in _SEALED.findall(body):
            if hmac.compare_digest(signature, self._signature(listed)):
                return {int(n): key for n, key in (pair.split("=") for pair in listed.split())}
        return {}

    def _signature(self, listed: str) -> str:
        signed = f"findings {self.repo_id} {self.pull} {listed}"
        return hmac.digest(self.secret.encode(), signed.encode(), "sha256").hex()
