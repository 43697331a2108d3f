"""OAuth against the official SDK's server on loopback. A plain HTTP client plays the browser."""

import json
import secrets
import socket
import threading
import webbrowser

import httpx
import pytest
import uvicorn
from click.testing import CliRunner
from mcp.server.auth import provider as p
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken

from skein_cli.commands.mcp import mcp
from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from tests.runtime.project.runs import trust


class Authority:
    """What the SDK's authorization server needs of an application."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.scopes, self.agrees = [], [], True

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client.model_copy(update={"scope": "read write"})

    async def authorize(self, client, params):
        if not self.agrees:
            raise p.AuthorizeError("access_denied", "You said no")
        code, self.scopes = secrets.token_hex(16), params.scopes or []
        known = params.model_dump(exclude={"state"}) | {"scopes": self.scopes}
        self.codes[code] = p.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=2**40, **known
        )
        return p.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant, *_):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        owner = {"client_id": client.client_id, "scopes": grant.scopes}
        self.access[access] = p.AccessToken(token=access, resource=self.url, **owner)
        self.refresh[refresh] = p.RefreshToken(token=refresh, **owner)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


@pytest.fixture
def authority(workspace, monkeypatch):
    """Its server is the user's `docs`."""
    monkeypatch.chdir(workspace)
    monkeypatch.setattr(
        webbrowser, "open", lambda url: httpx.get(url, follow_redirects=True, trust_env=False)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        authority, origin = Authority(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        authority.url = f"{origin}/mcp"
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=authority.url,
            validate_token_resource=True,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("docs", auth=settings, auth_server_provider=authority)

        @server.tool()
        def token(context: Context) -> str:
            return context.request_context.request.headers["authorization"]

        web = uvicorn.Server(
            uvicorn.Config(server.streamable_http_app(), log_config=None, ws="none")
        )
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        run("add", "docs", authority.url)
        yield authority
        web.should_exit = True
        thread.join()


def run(*words):
    return CliRunner().invoke(mcp, words, catch_exceptions=False).output


def session(workspace, *steps):
    model = ScriptedModel([*(steps or [call("mcp__docs__token")]), "Done."])
    with Agent(model, workspace, yes=True) as agent:
        agent.run_sync("Go", operation="revision")
    return [record.text for record in agent.records if isinstance(record, e.Observed | e.Warned)]


def test_a_login_lasts_is_renewed_and_is_kept_like_a_key(workspace, home, authority, monkeypatch):
    monkeypatch.setenv("http_proxy", "gopher://never-for-this-machine.test")
    assert "run `skein mcp login docs`" in session(workspace)[0] and not authority.clients
    assert "Signed in to docs" in run("login", "docs")
    assert session(workspace) == ["Bearer [masked-key-1]"]

    def after_expiry(tape):
        authority.access.clear()
        return call("mcp__docs__token")

    (renewed,) = session(workspace, after_expiry)
    assert renewed.startswith("Bearer [masked-key-") and len(authority.issued) == 4
    session(workspace, call("bash", command=f"cat {home}/data/mcp-logins/*"))
    files = [path for path in home.rglob("*") if path.is_file()]
    (store,) = {f for f in files for key in authority.issued if key.encode() in f.read_bytes()}
    assert (store.parent, store.stat().st_mode & 0o777) == (home / "data/mcp-logins", 0o600)
    assert run("logout", "docs") == "Signed out of docs.\n" and not authority.refresh
    assert not any(key.encode() in store.read_bytes() for key in authority.issued)
    assert "run `skein mcp login docs`" in session(workspace)[0]


@pytest.mark.slow
def test_a_revoked_login_says_how_to_sign_in_again(workspace, authority):
    def after_revocation(tape):
        authority.access.clear()
        authority.refresh.clear()
        return call("mcp__docs__token")

    run("login", "docs")
    assert "run `skein mcp login docs`" in session(workspace, after_revocation)[0]
    assert "run `skein mcp login docs`" in session(workspace)[0]
    run("login", "docs", "--scope", "write")
    assert session(workspace)[0].startswith("Bearer [masked")
    assert sorted(authority.scopes) == ["read", "write"]


def test_a_token_goes_only_to_its_url_and_never_replaces_a_header(workspace, authority):
    run("login", "docs")
    run("remove", "docs")
    run("add", "docs", authority.url, "-H", "authorization: Bearer wrong")
    run("add", "other", authority.url.replace("127.0.0.1", "localhost"))
    mine, other, _ = session(workspace)
    assert "401" in mine and "login" not in mine and "`skein mcp login other`" in other
    with pytest.raises(SkeinError, match="has an Authorization header"):
        run("login", "docs")


def test_a_login_that_cannot_work_says_why(workspace, home, authority):
    authority.agrees = False
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"w": {"url": authority.url}}}))
    run("add", "local", "--", "true")
    run("add", "unset", "http://127.0.0.1/${NOT_SET}")
    causes = {
        "docs": "sign-in failed.*You said no",
        "w": "skein trust",
        "local": "is a command",
        "unset": "NOT_SET is not set",
        "none": "no server 'none'",
    }
    for name, cause in causes.items():
        with pytest.raises(SkeinError, match=cause):
            run("login", name)
    with pytest.raises(SkeinError, match="not signed in"):
        run("logout", "docs")
    authority.agrees = True
    trust(workspace)
    assert "Signed in to w" in run("login", "w")
    next((home / "data/mcp-logins").iterdir()).write_text("no database")
    with pytest.raises(SkeinError, match="mcp-logins cannot be used"):
        run("login", "docs")
    assert "mcp-logins cannot be used" in "".join(session(workspace))
