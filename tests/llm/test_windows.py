import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from skein_llm import Connection, windows
from skein_llm.windows import real_window, too_small

pytestmark = pytest.mark.anyio


class Pages(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path.partition("?")[0])
        if isinstance(page, threading.Event):
            page.wait(60)
            return
        self.send_response(404 if page is None else 200)
        self.end_headers()
        self.wfile.write(page if isinstance(page, bytes) else json.dumps(page).encode())

    def do_POST(self):
        """Ollama loads the model that is named."""
        [name] = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).values()
        self.server.pages["/api/ps"]["models"].append({"name": name, "context_length": 2048})
        self.do_GET()


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.shutdown()


def listing(*entries):
    return {"/v1/models": {"data": entries}}


def instance(name, window):
    return {"loaded_instances": [{"id": name, "config": {"context_length": window}}]}


LOADED = [{"name": "big:1b", "context_length": 99}, {"name": "m:latest", "context_length": 4096}]
OLLAMA = listing({"id": "m:latest", "owned_by": "library"}) | {"/api/ps": {"models": LOADED}}
LM_STUDIO = listing({"id": "m", "owned_by": "organization_owner"}) | {
    "/api/v1/models": {"models": [instance("big", 99), instance("m", 4096)]}
}
VLLM = listing({"id": "big", "max_model_len": 99}, {"id": "m", "max_model_len": 4096})
LLAMA_CPP = listing({"id": "file.gguf", "owned_by": "llamacpp"}) | {
    "/props": {"default_generation_settings": {"n_ctx": 4096}}
}


@pytest.mark.parametrize(
    ("provider", "pages", "cure"),
    [
        ("ollama", OLLAMA, "OLLAMA_CONTEXT_LENGTH=65536"),
        ("lmstudio", LM_STUDIO, "--context-length 65536"),
        ("vllm", VLLM, "--max-model-len 65536"),
        ("custom", LLAMA_CPP, "-c 65536"),
    ],
)
async def test_each_server_tells_its_window_also_as_a_custom_url(server, provider, pages, cure):
    server.pages = pages
    for name in (provider, "custom"):
        connection = Connection(name, "m", server.url)
        assert await real_window(connection) == 4096
        assert cure in too_small(connection, 4096)
        assert too_small(connection, 32_768) is None


async def test_ollama_is_asked_to_load_a_model_that_is_not_loaded(server):
    server.pages = {"/api/ps": {"models": []}, "/api/generate": {}}
    assert await real_window(Connection("ollama", "m:8b", server.url)) == 2048
    assert server.asked == ["/api/ps", "/api/generate", "/api/ps"]


@pytest.mark.parametrize(
    "pages",
    [
        {},
        {"/v1/models": b"<html>"},
        {"/v1/models": [1]},
        listing(),
        listing({"id": 5}),
        listing({"id": "m"}),
        listing({"id": "other", "max_model_len": 99}),
        listing({"id": "m", "max_model_len": "99"}),
        LLAMA_CPP | {"/props": {"default_generation_settings": {"n_ctx": 0}}},
    ],
)
async def test_an_answer_that_tells_no_window_is_passed_over(server, pages):
    server.pages = pages
    assert await real_window(Connection("custom", "m", server.url)) is None


async def test_a_silent_server_is_not_waited_for(server, monkeypatch):
    monkeypatch.setattr(windows, "ASK_TIMEOUT", 0.05)
    server.pages = {"/v1/models": (release := threading.Event())}
    assert await real_window(Connection("custom", "m", server.url)) is None
    release.set()


async def test_nobody_is_asked_about_a_given_window_or_a_hosted_model(server):
    given = Connection("ollama", "m", server.url, window=2000)
    for connection in (given, Connection("groq", "m", server.url)):
        assert await real_window(connection) is None
        assert too_small(connection, 2000) is None
    assert not server.asked
