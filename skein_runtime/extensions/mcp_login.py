"""OAuth for remote MCP servers. The `mcp` package signs in and renews; Skein keeps the tokens."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

import httpx2
from mcp.client import oauth

from skein_core.clips import one_line
from skein_runtime.config.folders import data_dir, mcp_logins_dir
from skein_runtime.disk import make_private_folder
from skein_runtime.errors import SkeinError
from skein_runtime.extensions.mcp_config import Server
from skein_runtime.routing import Router
from skein_runtime.shell.output import plain
from skein_runtime.store.secrets import Secrets


def has_own_login(server: Server) -> bool:
    """Whether its entry says how to authorize, which a token from OAuth would replace."""
    named = "authorization" in map(str.lower, server.headers)
    return named or "@" in server.url.partition("//")[2].partition("/")[0]


async def stored_login(server: Server, secrets: Secrets) -> oauth.UserAuth | None:
    """For a session, which renews tokens but never opens a browser."""
    if has_own_login(server) or not mcp_logins_dir().exists():
        return None
    try:
        auth = _auth(server, secrets)
        status = await auth.status()
    except oauth.OAuthError as error:
        raise SkeinError(f"{_cause(error)}.") from None
    return None if status.state == "not_authorized" else auth


async def log_in(server: Server, scopes: Sequence[str] = ()) -> None:
    """Prints an address, opens it in the browser, and waits until the user has agreed there."""
    wanted = {"error": "insufficient_scope", "scope": " ".join(scopes)}
    more = oauth.Challenge(server_url=server.url, params=wanted) if scopes else None
    try:
        make_private_folder(data_dir())
        await oauth.authorize_in_browser(_auth(server, Secrets()), more)
    except oauth.PreRegistrationRequiredError:
        raise SkeinError(
            "The server takes only programs that were registered with it beforehand. "
            "Get a token from it, and give that with --header 'Authorization: Bearer ${TOKEN}'."
        ) from None
    except oauth.OAuthError as error:
        raise SkeinError(f"The sign-in failed: {_cause(error)}.") from None


async def log_out(server: Server) -> bool:
    """Deletes the tokens. Returns whether the server has revoked them too."""
    try:
        if auth := await stored_login(Server(url=server.url), Secrets()):
            return await auth.delete_tokens()
    except oauth.OAuthError as error:
        raise SkeinError(f"The sign-out failed: {_cause(error)}.") from None
    raise SkeinError("You are not signed in to that server.")


def advice(name: str, error: BaseException | None = None) -> str:
    words = ["skein", "mcp", "login", name]
    if isinstance(error, oauth.AuthorizationRequiredError) and (challenge := error.challenge):
        for scope in challenge.scopes if challenge.insufficient_scope else ():
            words += ["--scope", scope]
    command = plain(one_line(shlex.join(words), 300))
    return f"To sign in, run `{command}` in a terminal, and then /mcp restart."


def _auth(server: Server, secrets: Secrets) -> oauth.UserAuth:
    app = oauth.OAuthApp(
        "Skein",
        store=_MaskingStore(secrets),
        http_client_factory=lambda: httpx2.AsyncClient(transport=Router()),
    )
    return app.auth(server.url, user_id="local")


def _cause(error: oauth.OAuthError) -> str:
    if error.reason == "store_failed":
        return f"{mcp_logins_dir()} cannot be used ({error.__cause__}). Fix or delete it"
    said = f" ({one_line(error.description, 200)})" if error.description else ""
    return plain(one_line(str(error), 300).rstrip(".") + said)


class _MaskingStore(oauth.FileOAuthStore):
    """The package's file, for its owner alone. Each token that passes becomes a known key."""

    def __init__(self, secrets: Secrets) -> None:
        super().__init__(mcp_logins_dir(), encryption_key=None)
        self._secrets = secrets

    async def get(self, key: oauth.StoreKey) -> str | None:
        self._learn(key, value := await super().get(key))
        return value

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        self._learn(key, value)
        return await super().compare_and_set(key, expected, value, ttl)

    def _learn(self, key: oauth.StoreKey, value: str | None) -> None:
        if key.kind == "tokens" and value:
            with suppress(ValueError):  # the package ignores such a value too
                if tokens := oauth.StoredTokens.model_validate_json(value).tokens:
                    secret = tokens.client.client_secret if tokens.client else None
                    keys = (tokens.access_token, tokens.refresh_token, secret)
                    self._secrets.add(filter(None, keys))
