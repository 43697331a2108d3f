"""The files that name MCP servers."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from attrs import frozen
from msgspec.structs import replace

from skein_runtime.config.folders import config_dir
from skein_runtime.disk import write_json
from skein_runtime.errors import SkeinError
from skein_runtime.extensions.instructions import Warn, project_folders, read_unasked
from skein_runtime.store import secret_values

PROJECT_FILE = ".mcp.json"
MAX_FILE = 1_000_000  # characters
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}")


class Server(msgspec.Struct, frozen=True, omit_defaults=True):
    type: str = ""
    command: str = ""
    args: list[str | int] = []
    env: dict[str, str | int] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str | int] = {}
    disabled: bool = False


@frozen
class ServerFile:
    """A repository's `.mcp.json`."""

    folder: Path
    name: str  # its path from the repository's root
    servers: dict[str, Server]


@frozen
class Entry:
    """A server as it was written, with where it comes from."""

    server: Server
    folder: Path | None = None  # of the repository's file that names it
    is_literal: bool = False  # an editor gave it, with any variables filled in already

    def resolved(self) -> Server:
        """As it is started. Raises `ValueError` for a variable that has no value."""
        server = self.server if self.is_literal else _expanded(self.server)
        if self.folder:
            return replace(server, cwd=str(self.folder / os.path.expanduser(server.cwd)))
        return server

    def credentials(self) -> list[str]:
        """The values that look secret, by the name of a variable or header or by a URL's form."""
        names = (name for name, _ in _VARIABLE.findall(_json(self.server)))
        used, filled = [(name, os.environ.get(name, "")) for name in names], self.resolved()
        named = [*used, *filled.env.items(), *filled.headers.items()]
        found = [*secret_values.by_name((name, str(value)) for name, value in named)]
        found += secret_values.in_text(_json(filled))
        return [*dict.fromkeys(value for _, value in found)]


def user_file() -> Path:
    return config_dir() / "mcp.json"


def of_user(warn: Warn) -> dict[str, Server]:
    return _servers(user_file(), None, warn)


def of_project(root: Path, warn: Warn) -> list[ServerFile]:
    """From the repository's root down to the workspace."""
    folders = project_folders(root)
    paths = (folder / PROJECT_FILE for folder in folders)
    return [
        ServerFile(path.parent, str(path.relative_to(folders[0])), servers)
        for path in paths
        if (servers := _servers(path, folders[0], warn))
    ]


def entries(
    given: Mapping[str, Server], users: Mapping[str, Server], trusted: Iterable[ServerFile]
) -> dict[str, Entry]:
    """Of two with one name, the user's wins over an editor's, and the nearest file's over both."""
    found = {name: Entry(server, is_literal=True) for name, server in given.items()}
    found |= {name: Entry(server) for name, server in users.items()}
    for file in trusted:
        found |= {name: Entry(server, file.folder) for name, server in file.servers.items()}
    return found


def parse(entry: object) -> Server:
    """Raises `ValueError`, with a message for the user."""
    fields = msgspec.convert(entry, dict[str, object]).items()
    server = msgspec.convert({k.lower(): v for k, v in fields if v is not None}, Server)
    if not re.fullmatch(r"(?i)|stdio|(streamable[-_]?)?http", server.type):
        raise ValueError(f"the type {server.type!r} is neither stdio nor (streamable) http")
    if bool(server.command) == bool(server.url) and not server.disabled:
        raise ValueError('it needs either "command" or "url"')
    return server


def _expanded(server: Server) -> Server:
    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name not in os.environ and default is None:
            raise ValueError(f"the variable {name} is not set")
        return json.dumps(os.environ.get(name) or json.loads(f'"{default or ""}"'))[1:-1]

    return parse(json.loads(_VARIABLE.sub(value, _json(server))))


def shown(servers: Mapping[str, Server]) -> str:
    """The servers' full settings. This exact text is what the user approves."""
    return "\n".join(f"{json.dumps(name)}: {_json(server)}" for name, server in servers.items())


def store(name: str, server: Server | None) -> None:
    """Add a server to the user's file, or remove one. All else in the file is kept."""
    document = _document(user_file(), None)
    servers = document["mcpServers"]
    if server and name in servers:
        raise SkeinError(f"{user_file()} has a server {name!r} already. Remove it first.")
    if server:
        servers[name] = msgspec.to_builtins(server)
    elif servers.pop(name, None) is None:
        raise SkeinError(f"{user_file()} has no server {name!r}. See `skein mcp list`.")
    write_json(user_file(), document)


def _json(server: Server) -> str:
    return json.dumps(msgspec.to_builtins(server))


def _servers(path: Path, repository: Path | None, warn: Warn) -> dict[str, Server]:
    servers = {}
    try:
        for name, entry in _document(path, repository)["mcpServers"].items():
            try:
                servers[name] = parse(entry)
            except (ValueError, msgspec.ValidationError) as error:
                warn(f"Skipped: the server {name!r} in {path}: {error}.")
    except SkeinError as error:
        warn(f"Skipped: {error}")
    return servers


def _document(path: Path, repository: Path | None) -> dict[str, Any]:
    text = read_unasked(path, MAX_FILE, repository) if os.path.lexists(path) else ""
    try:
        document = (text.strip() and json.loads(text)) or {"mcpServers": {}}
    except (ValueError, RecursionError) as error:
        raise SkeinError(f"{path} is not JSON ({error}). Mend it.") from None
    if not (isinstance(document, dict) and isinstance(document.get("mcpServers"), dict)):
        raise SkeinError(f'{path} must have the shape {{"mcpServers": {{"NAME": {{…}}}}}}.')
    return document
