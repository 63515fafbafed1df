"""A proxy in front of a real API server that records requests and injects faults."""

import asyncio
import contextlib
import json
import re
import ssl
import threading
import time
from dataclasses import dataclass

import aiohttp
from aiohttp import web

_FORWARDED = ("Authorization", "Content-Type", "Accept", "User-Agent", "Retry-After")

BINDS = r"^POST .*/binding"
STATUS_PATCHES = r"^PATCH .*/status"
EVENTS = r"^(POST|PATCH) .*/events"
WATCHES = r"^GET .*watch=true"
LEASES = r"/leases"


@dataclass
class Request:
    line: str  # "METHOD /path?query"
    body: bytes
    time: float
    status: int | None = None  # The real server's answer, if the request reached it.


@dataclass
class Fault:
    """Applies to the next `times` requests whose line matches `pattern`."""

    pattern: str
    action: str
    times: float
    status: int = 0
    retry_after: int | None = None
    hits: int = 0

    def end(self):
        self.times = 0


class Proxy:
    """`with Proxy(cluster) as proxy`, then point a client at `proxy.kubeconfig`."""

    def __init__(self, cluster, token=None):
        self.requests = []
        self._cluster = cluster
        self._token = token or cluster.token
        self._faults = []
        self._rewrites = []
        self._aliases = {}
        self._watches = {}
        self._stalled = set()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        port = self._call(self._start())
        url = f"https://127.0.0.1:{port}"
        self.kubeconfig = self._cluster.write_kubeconfig(f"proxy-{port}", self._token, url)
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def seen(self, pattern):
        return [request for request in list(self.requests) if re.search(pattern, request.line)]

    def refuse(self, pattern, status, *, times=float("inf"), retry_after=None):
        """Answer with this status, without asking the server."""
        return self._add(Fault(pattern, "refuse", times, status, retry_after))

    def lose_answers(self, pattern, *, times=float("inf")):
        """Let the server act, then drop the connection."""
        return self._add(Fault(pattern, "lose answer", times))

    def lose_requests(self, pattern, *, times=float("inf")):
        return self._add(Fault(pattern, "lose request", times))

    def hold(self, pattern):
        """Keep requests back until the fault ends, then forward them even if the client left."""
        return self._add(Fault(pattern, "hold", float("inf")))

    def alias(self, api_version, stored_as):
        """Serve an API that this server lacks from a custom resource."""
        self._aliases[f"/apis/{api_version}/"] = f"/apis/{stored_as}/"

    def rewrite(self, old, new):
        """Replace a pattern in every answer, to show a field that this server would drop."""
        self._rewrites.append((old, new))

    def _rewritten(self, body):
        for old, new in self._rewrites:
            body = re.sub(old, new, body)
        return body

    def cut_watches(self, pattern=WATCHES):
        def cut():
            for request, line in list(self._watches.values()):
                if re.search(pattern, line) and request.transport:
                    request.transport.abort()

        self._loop.call_soon_threadsafe(cut)

    def expire_watches(self, resource):
        """End the watches of a resource, and tell the next one that its version is too old."""
        pattern = rf"^GET \S*/{resource}\?.*watch=true"
        fault = self._add(Fault(pattern, "expire", 1))
        self.cut_watches(pattern)
        return fault

    def stall_watches(self, pattern=WATCHES):
        """Watches that are open now fall silent for good, and stay connected."""
        self._stalled |= {
            key for key, (_, line) in list(self._watches.items()) if re.search(pattern, line)
        }

    def _add(self, fault):
        self._faults = [each for each in self._faults if each.times > 0] + [fault]
        return fault

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        trust = ssl.create_default_context(cafile=self._cluster.ca_file)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0), timeout=aiohttp.ClientTimeout()
        )
        # The server's own certificate, so that kubeconfigs differ only in the port.
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(self._cluster.ca_file, self._cluster.ca_file.with_suffix(".key"))
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=identity).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()

    async def _handle(self, request):
        with contextlib.suppress(aiohttp.ClientError, OSError):
            record = Request(
                f"{request.method} {request.raw_path}", await request.read(), time.monotonic()
            )
            self.requests.append(record)
            if (response := await self._answer(request, record)) is not None:
                return response
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _answer(self, request, record):
        """None drops the connection."""
        matching = (f for f in self._faults if f.times > 0 and re.search(f.pattern, record.line))
        fault = next(matching, None) or Fault("", "none", 1)
        fault.times -= 1
        fault.hits += 1
        match fault.action:
            case "refuse":
                status = {"kind": "Status", "code": fault.status, "message": "injected fault"}
                headers = {"Retry-After": str(fault.retry_after)} if fault.retry_after else {}
                return web.json_response(status, status=fault.status, headers=headers)
            case "expire":
                status = {"kind": "Status", "code": 410, "message": "too old resource version"}
                return web.Response(text=json.dumps({"type": "ERROR", "object": status}) + "\n")
            case "lose request":
                return None
            case "hold":
                while fault.times > 0:
                    await asyncio.sleep(0.01)
        path = request.raw_path
        for shown, stored in self._aliases.items():
            path = path.replace(shown, stored, 1)
        async with self._session.request(
            request.method,
            self._cluster.url + path,
            data=record.body or None,
            headers={name: request.headers[name] for name in _FORWARDED if name in request.headers},
        ) as answer:
            record.status = answer.status
            headers = {name: answer.headers[name] for name in _FORWARDED if name in answer.headers}
            if fault.action == "lose answer":
                return None
            if not re.search(WATCHES, record.line):
                body = self._rewritten(await answer.read())
                return web.Response(body=body, status=answer.status, headers=headers)
            return await self._stream(request, record, answer, headers)

    async def _stream(self, request, record, answer, headers):
        key = object()
        self._watches[key] = (request, record.line)
        try:
            response = web.StreamResponse(status=answer.status, headers=headers)
            await response.prepare(request)
            # A pattern must not be cut in two, and each event is one line.
            async for chunk in answer.content if self._rewrites else answer.content.iter_any():
                if key not in self._stalled:
                    await response.write(self._rewritten(chunk))
            while key in self._stalled and request.transport:
                await asyncio.sleep(0.1)
            return response
        finally:
            del self._watches[key]
