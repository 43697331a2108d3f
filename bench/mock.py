"""A scripted model on loopback that notes when each request came and when its reply left."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
from attrs import frozen


@frozen
class Reply:
    text: str = ""
    tool: str = ""
    arguments: str = ""
    finish: str | None = "stop"  # None: the reply breaks off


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


class Mock(ThreadingHTTPServer):
    """Gives the replies in order, and then the last one for ever."""

    def __init__(self, replies: Iterable[Reply], keep_bodies: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.keep_bodies = deque(replies), keep_bodies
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
        request, reply = msgspec.json.decode(body, type=_Request), Reply("A title for the session")
        if request.tools:
            reply = mock.replies.popleft() if len(mock.replies) > 1 else mock.replies[0]
        response = _response(reply, len(mock.calls), len(body) // 4, request.stream)
        noted = len(body), mock.memory(), body if mock.keep_bodies else b"", bool(request.tools)
        mock.calls.append(Call(arrived, time.perf_counter(), *noted))
        self.wfile.write(response)


def _response(reply: Reply, number: int, tokens: int, stream: bool) -> bytes:
    message: dict[str, object] = {"role": "assistant", "content": reply.text}
    if reply.tool:
        call = {"index": 0, "id": f"call_{number:05}", "type": "function"}
        function = {"name": reply.tool, "arguments": reply.arguments}
        message["tool_calls"] = [call | {"function": function}]
    head = {"id": f"reply_{number}", "created": 1, "model": "mock"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    end = {"index": 0, "finish_reason": reply.finish}
    if stream:
        first = json.dumps(head | {"choices": [{"index": 0, "delta": message}]})
        last = json.dumps(head | {"choices": [end | {"delta": {}}], "usage": usage})
        events = [first, last, "[DONE]"] if reply.finish else [first]
        kind, text = "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
    else:
        text = json.dumps(head | {"choices": [end | {"message": message}], "usage": usage})
        kind, text = "application/json", text if reply.finish else text[: text.rindex('"}}]')]
    header = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
    return (header + text).encode()
