import asyncio
import os
import re
import signal

import pytest

from bot.base.bounded import TooCostly, WorkerLost, allowance, bounded
from bot.rules.markdown import Markdown
from bot.rules.model import Invalid
from tests.support.waiting import eventually

# Holds the interpreter's lock, in native code, for longer than anyone waits.
ENDLESS = (re.fullmatch, "(a+)+", "a" * 99 + "b")


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


async def test_results_and_errors_come_back_and_a_quick_worker_is_used_again():
    assert await bounded(divmod, 7, 2) == (3, 1)
    assert await bounded(os.getpid) == await bounded(os.getpid) != os.getpid()
    with pytest.raises(Invalid) as raised:
        await bounded(Markdown, ">" * 100)
    assert raised.value.problem.code == "too-complex"


async def test_the_calls_of_a_block_share_its_time():
    with allowance("one pull request", seconds=0.05):
        with pytest.raises(TooCostly, match=r"more than 0\.05 seconds"):
            await bounded(*ENDLESS)
        with pytest.raises(TooCostly, match=r"more than 0\.05 seconds"):
            await bounded(divmod, 7, 2)
    assert await bounded(divmod, 7, 2) == (3, 1)


async def test_memory_is_capped():
    with pytest.raises(TooCostly, match="more than 256 MB of memory"):
        await bounded(bytearray, 300 << 20)


async def test_work_stops_when_its_caller_leaves_and_others_go_on_meanwhile():
    await bounded(re.escape, "")
    pid = await bounded(os.getpid)
    with allowance("flood", seconds=600):
        flood = [asyncio.create_task(bounded(*ENDLESS)) for _ in range(20)]
    await asyncio.sleep(0)
    assert await bounded(os.getpid) != pid
    for task in flood:
        task.cancel()
    await eventually(lambda: is_gone(pid))


async def test_a_killed_worker_or_launcher_is_replaced():
    await bounded(divmod, 7, 2)
    pids = [await bounded(os.getpid), await bounded(os.getppid)]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
        await asyncio.sleep(0)
    await asyncio.to_thread(os.waitid, os.P_PID, pids[1], os.WEXITED | os.WNOWAIT)
    await eventually(lambda: is_gone(pids[0]))
    assert await bounded(divmod, 7, 2) == (3, 1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_worker_that_is_killed_at_work_is_not_taken_for_costly_work(how):
    with allowance("one file", seconds=1):
        with pytest.raises(WorkerLost):
            await bounded(signal.raise_signal, how)
        assert await bounded(divmod, 7, 2) == (3, 1)


async def test_native_code_that_gives_up_for_lack_of_memory_is_past_the_cap():
    with pytest.raises(TooCostly, match="256 MB of memory"):
        await bounded(os.abort)
