"""A proxy that lets kube-scheduler read a real API server and holds back all that it writes.

The scheduler then hears of no change, so the state behind each attempt is known exactly: the lists
that passed through here, plus what earlier attempts left in its memory. It needs no pacing, and
works through all waiting pods at full speed.
"""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec


class Freezer(ThreadingHTTPServer):
    """A context. `lists` holds the objects read, by kind, and `refusals` the status of each pod."""

    request_queue_size = 256

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api = api
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lists = {}
        self.refusals = {}
        self.watched = {
            plural: threading.Event() for plural in ["persistentvolumes", "persistentvolumeclaims"]
        }
        self.readers = threading.Semaphore(8)
        self.closed = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        query, plural = dict(parse_qsl(url.query)), url.path.rpartition("/")[2]
        if query.get("watch"):
            self.server.watched.get(plural, threading.Event()).set()
            self._never_answer()
            return
        if plural == "pods":
            # kube-scheduler does not wait for its volume caches to fill before it starts.
            for watched in self.server.watched.values():
                watched.wait()
        # Without a version the list is a consistent read, and without a limit it is whole.
        query = {key: query[key] for key in query.keys() - {"resourceVersion", "limit"}}
        with self.server.readers:
            response = self.server.api.send("GET", f"{url.path}?{urlencode(query)}")
        content = msgspec.json.decode(response.data)
        if "items" in content:
            self.server.lists[content["kind"].removesuffix("List")] = content["items"]
        self._answer(response.status, response.data)

    def do_PATCH(self):
        status = msgspec.json.decode(self._body()).get("status", {})
        if any(each["type"] == "PodScheduled" for each in status.get("conditions", [])):
            *_, namespace, _, name, _ = urlsplit(self.path).path.split("/")
            self.server.refusals[f"{namespace}/{name}"] = status
        self._answer(200, b'{"apiVersion": "v1", "kind": "Pod"}')

    def do_POST(self):
        self._answer(200, self._body())

    do_DELETE = do_POST

    def do_PUT(self):
        # Told that a claim was written, it would soon miss the change and give up the pod's place.
        self._never_answer()

    def _never_answer(self):
        self.server.closed.wait()
        self.close_connection = True

    def _body(self):
        return self.rfile.read(int(self.headers.get("content-length", 0)))

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        # The scheduler is killed with requests in flight.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
