"""A scripted model behind real HTTP on loopback, speaking OpenAI's streamed chat completions."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def reply(text="", *calls, finish=None, cost=None):
    return {"text": text, "calls": calls, "finish": finish, "cost": cost}


def error(status, message, **headers):
    return {"status": status, "message": message, "headers": headers}


def move(state, text="", **more):
    return reply(text, call("move", state=state, goal=f"Do the work of {state}.", **more))


class Endpoint:
    """Answers each request with the next step: text, a `call`, a `reply` or an `error`.

    A step that is a function is given the request's body. The last step, if it is a function,
    answers every later request too. `requests` holds the bodies, and `headers` their headers.
    """

    def __init__(self, *steps, models=("mock",)):
        self.steps, self.models = list(steps), models
        self.requests, self.headers = [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        if not self.steps:
            return error(401, "the script has run out")
        stays = len(self.steps) == 1 and callable(self.steps[0])
        step = self.steps[0] if stays else self.steps.pop(0)
        step = step(request) if callable(step) else step
        if isinstance(step, str):
            return reply(step)
        return reply("", step) if "name" in step else step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send(self, status, body, kind="application/json", headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        models = [{"id": name, "object": "model"} for name in self.server.endpoint.models]
        self.send(200, json.dumps({"object": "list", "data": models}).encode())

    def do_POST(self):
        endpoint = self.server.endpoint
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        endpoint.requests.append(request)
        endpoint.headers.append(dict(self.headers))
        step = endpoint.answer(request)
        if "status" in step:
            failure = json.dumps({"error": {"message": step["message"]}}).encode()
            self.send(step["status"], failure, headers=step["headers"])
        else:
            chunks = _chunks(step, len(endpoint.requests), len(body))
            events = [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
            self.send(200, "".join(events).encode(), "text/event-stream")


def _chunks(step, number, size):
    head = {"id": f"r{number}", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    deltas = [{"role": "assistant", "content": step["text"]}]
    for index, function in enumerate(step["calls"]):
        wire = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        deltas.append({"tool_calls": [wire | {"function": function}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta}]}
    finish = step["finish"] or ("tool_calls" if step["calls"] else "stop")
    usage = {"prompt_tokens": size // 4, "completion_tokens": 10, "total_tokens": size // 4 + 10}
    usage |= {} if step["cost"] is None else {"cost": step["cost"]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}
