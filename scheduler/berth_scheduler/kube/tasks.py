"""Running coroutines side by side, with plain errors in place of exception groups."""

import asyncio
from collections.abc import Coroutine
from typing import Any

Job = Coroutine[Any, Any, object]


async def together(*jobs: Job) -> None:
    """Run all to their end. The first failure cancels the rest and is raised."""
    await _run(jobs, asyncio.FIRST_EXCEPTION)


async def until_one_ends(*jobs: Job) -> None:
    """The first to return or fail cancels the rest."""
    await _run(jobs, asyncio.FIRST_COMPLETED)


async def _run(jobs: tuple[Job, ...], return_when: str) -> None:
    if not jobs:
        return
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=return_when)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()
