"""A scripted model on loopback that notes when each request came and when its reply left."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
from attrs import frozen

from bench import apis
from bench.apis import Reply

TITLE = Reply("A title for the session")
# From a request's body, and whether it offers tools, to the reply.
Script = Callable[[bytes, bool], Reply]


@frozen
class Call:
    """The mock works only between `arrived` and `answered`, which no measure counts."""

    arrived: float
    answered: float
    size: int  # bytes
    memory: float  # of the agent, in MiB
    body: bytes  # empty unless kept
    scripted: bool  # False for a side request, such as opencode's for a title


class _Request(msgspec.Struct):
    stream: bool = False
    tools: list[msgspec.Raw] = []


def in_order(replies: Iterable[Reply]) -> Script:
    """Gives the replies in order, and then the last one for ever."""
    left = deque(replies)

    def script(_: bytes, has_tools: bool) -> Reply:
        if not has_tools:
            return TITLE
        return left.popleft() if len(left) > 1 else left[0]

    return script


class Mock(ThreadingHTTPServer):
    def __init__(self, script: Script | Iterable[Reply], keep_bodies: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = script if callable(script) else in_order(script)
        self.keep_bodies = keep_bodies
        self.calls: list[Call] = []
        self.memory: Callable[[], float] = lambda: 0.0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Mock
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # some agents are killed on purpose
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        mock, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        arrived = time.perf_counter()
        request = msgspec.json.decode(body, type=_Request)
        reply = mock.script(body, bool(request.tools))
        response = apis.response(self.path, reply, len(body) // 4, request.stream)
        noted = len(body), mock.memory(), body if mock.keep_bodies else b"", bool(request.tools)
        mock.calls.append(Call(arrived, time.perf_counter(), *noted))
        self.wfile.write(response)
