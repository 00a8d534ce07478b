import asyncio
import inspect


async def eventually(look, accept=bool, seconds=60):
    """Call `look` until `accept` likes its result and it raises no AssertionError."""
    clock = asyncio.get_running_loop().time
    deadline, pause = clock() + seconds, 0.03
    while True:
        try:
            result = look()
            result = await result if inspect.isawaitable(result) else result
            assert accept(result), f"still {result!r}"
            return result
        except AssertionError:
            if clock() > deadline:
                raise
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.5)
