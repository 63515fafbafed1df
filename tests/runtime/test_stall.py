import asyncio
from types import SimpleNamespace

from berth_scheduler.runtime import stall


def test_a_loop_is_stuck_from_the_limit_until_its_next_heartbeat(monkeypatch):
    now = 100
    monkeypatch.setattr(stall, "time", SimpleNamespace(monotonic=lambda: now))
    check = stall.StallCheck(10, "stuck for {seconds:.0f} s")
    now = 110
    assert check.problem() is None
    now = 112
    assert check.problem() == "stuck for 12 s"

    async def one_heartbeat():
        task = asyncio.create_task(check.run())
        await asyncio.sleep(0)
        task.cancel()

    asyncio.run(one_heartbeat())
    assert check.problem() is None
