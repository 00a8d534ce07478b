"""A load generator for loopback that costs far less than the servers it measures."""

import asyncio
import re
import time
from collections import Counter
from dataclasses import dataclass
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Load:
    rate: float
    slowest: float


def request(method, path, headers, body=b""):
    lines = [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(body)}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


async def send(url, requests, connections, status, seconds=60):
    """Send the requests, for that long at most. Every answer must have the status."""
    requests, statuses, slowest = iter(requests), Counter(), 0.0
    started = time.perf_counter()

    async def connection():
        nonlocal slowest
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        for raw in requests:
            sent = time.perf_counter()
            writer.write(raw)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(_LENGTH.search(head)[1]))
            statuses[int(head[9:12])] += 1
            slowest = max(slowest, time.perf_counter() - sent)
            if sent - started > seconds:
                break
        writer.close()

    await asyncio.gather(*(connection() for _ in range(connections)))
    assert statuses.keys() == {status}, statuses
    return Load(statuses.total() / (time.perf_counter() - started), slowest)
