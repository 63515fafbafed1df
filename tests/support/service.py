"""Stands in for a Service: each new connection goes to one of its ready ports, at random."""

import asyncio
import random
import threading
from contextlib import closing, suppress


class Service:
    def __init__(self):
        self.ready = set()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._call(asyncio.start_server(self._relay, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _stop(self):
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _relay(self, outer_reader, outer_writer):
        with closing(outer_writer), suppress(OSError, asyncio.CancelledError):
            if ports := list(self.ready):
                reader, writer = await asyncio.open_connection("127.0.0.1", random.choice(ports))
                await asyncio.gather(copy(outer_reader, writer), copy(reader, outer_writer))


async def copy(source, target):
    with closing(target), suppress(OSError):
        while data := await source.read(1 << 16):
            target.write(data)
            await target.drain()
