"""A loopback server that answers with exact bytes, and the tapes that the tests send to it."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from skein_core.events import ToolSpec
from skein_core.tape.messages import Block, Message, Tape

KEY = "sk-test-0123456789abcdef"
DONE = "data: [DONE]\n\n"
DROP = object()  # closes the connection in the middle of the response
READ = ToolSpec(
    "read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}}, "read"
)


def tape(*turns, tools=(READ,)):
    return Tape(
        (
            Block("base", (Message("system", "You are terse."),)),
            Block("request", (Message("user", "Fix it."),)),
            Block("turns", turns),
            Block("working", (Message("user", "Go on."),)),
        ),
        tools,
    )


def replayed(reply):
    """The tape of the turn after `reply`."""
    said = Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
    return tape(said, *(Message("tool", "result", call_id=call.id) for call in reply.calls))


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n"


def chunk(finish=None, usage=None, **delta):
    head = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return event(head | {"choices": choices} | ({"usage": usage} if usage else {}))


def piece(arguments, name=None, **call):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return chunk(tool_calls=[{"type": "function", "function": function, **call}])


def answer(*parts, status=200, kind="text/event-stream", **headers):
    """A part is text, bytes, seconds to wait, or DROP."""
    return SimpleNamespace(parts=parts, status=status, headers={"Content-Type": kind} | headers)


def said(text="ok", **usage):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110} | usage
    return answer(chunk(role="assistant", content=text), chunk("stop", usage), DONE)


def refusal(status, message, code=None, **headers):
    body = json.dumps({"error": {"message": message, "code": code}})
    return answer(body, status=status, kind="application/json", **headers)


class Server(ThreadingHTTPServer):
    """Gives its answers in order, and the last one to every later request.

    An answer may also be a function of the request.
    """

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests = answers, []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def handle_error(self, *_):
        pass  # clients hang up on purpose

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        requests, answers = self.server.requests, self.server.answers
        step = answers[min(len(requests), len(answers) - 1)]
        requests.append(
            SimpleNamespace(
                body=body, path=self.path, headers=self.headers, peer=self.client_address
            )
        )
        step = step(requests[-1]) if callable(step) else step
        self.send_response(step.status)
        for name, value in (step.headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for part in (*step.parts, b""):
            if part is DROP:
                self.close_connection = True
                return
            if isinstance(part, float):
                time.sleep(part)
            else:
                data = part.encode() if isinstance(part, str) else part
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    do_GET = do_POST
