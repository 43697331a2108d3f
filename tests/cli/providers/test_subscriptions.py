"""LiteLLM's own sign-in, against a loopback server in the place of each vendor's."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from skein_cli.commands.auth import auth
from skein_cli.commands.doctor import doctor
from skein_cli.providers.connection import NotSetUp, resolve
from skein_cli.providers.subscriptions import SUBSCRIPTIONS
from skein_llm.litellm_setup import import_litellm
from skein_runtime.config.settings import config_path, load
from skein_runtime.errors import SkeinError

TOKEN = "e30." + base64.urlsafe_b64encode(b'{"exp": 99999999999}').decode().rstrip("=") + ".sig"
ANSWERS = {
    "chatgpt": [
        {"device_auth_id": "d", "user_code": "ABCD-1234"},
        {"authorization_code": "a", "code_challenge": "c", "code_verifier": "v"},
        {"access_token": TOKEN, "refresh_token": "r", "id_token": TOKEN},
    ],
    "github_copilot": [
        {"device_code": "d", "user_code": "ABCD-1234", "verification_uri": "http://page.invalid"},
        {"access_token": TOKEN},
    ],
}


class Vendor(BaseHTTPRequestHandler):
    """Gives its answers in order, and then refuses everything."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.last = self.headers, self.rfile.read(int(self.headers["Content-Length"]))
        answers = self.server.answers
        self.send_response(200 if answers else 402)
        self.end_headers()
        body = answers.pop(0) if answers else {"error": {"message": "The plan is used up"}}
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def vendor(monkeypatch):
    import_litellm()
    servers = []

    def start(answers):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Vendor))
        server.answers, server.url = list(answers), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        for name in ("DEVICE_CODE", "DEVICE_TOKEN", "OAUTH_TOKEN"):
            monkeypatch.setattr(
                f"litellm.llms.chatgpt.authenticator.CHATGPT_{name}_URL", server.url
            )
        for name in ("DEVICE_CODE_URL", "ACCESS_TOKEN_URL", "API_BASE"):
            monkeypatch.setenv(f"GITHUB_COPILOT_{name}", server.url)
        monkeypatch.setenv("CHATGPT_API_BASE", server.url)
        # It asks GitHub for the account's own address, and no variable redirects that.
        lookup = "litellm.llms.github_copilot.authenticator._copilot_api_base_for_token"
        monkeypatch.setattr(lookup, lambda *_: server.url)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def run(*arguments):
    return CliRunner().invoke(auth, arguments, catch_exceptions=False).output


@pytest.mark.parametrize("name", SUBSCRIPTIONS)
def test_a_subscription_is_signed_in_to_used_and_signed_out_of(vendor, name):
    server, plan = vendor(ANSWERS[name]), SUBSCRIPTIONS[name]
    output = run("login", name)
    assert "ABCD-1234" in output and TOKEN not in output
    assert resolve(load({})).model == f"{name}/{plan.default_model}"
    assert plan.token_file().stat().st_mode & 0o777 == 0o600
    assert f"* {name}" in run("list")

    assert "The plan is used up" in CliRunner().invoke(doctor).output
    headers, body = server.last
    assert headers["Authorization"] == f"Bearer {TOKEN}"
    assert json.loads(body)["model"] == plan.default_model

    run("logout")
    with pytest.raises(NotSetUp, match=f"skein auth login {name}"):
        resolve(load({}))


@pytest.mark.parametrize("name", SUBSCRIPTIONS)
def test_a_failed_sign_in_stores_nothing(vendor, name):
    vendor(ANSWERS[name][:1])
    with pytest.raises(SkeinError, match=r"The sign-in to .* failed"):
        run("login", name)
    assert not config_path().exists() and not SUBSCRIPTIONS[name].token_file().exists()
