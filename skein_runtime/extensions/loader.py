"""Loading the user's extensions: project instructions, skills, commands and MCP servers."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

import anyio
from attrs import evolve, frozen

from skein_core import events as e
from skein_core import prompts
from skein_runtime.extensions import commands, instructions, mcp_config, skills
from skein_runtime.extensions.commands import Command
from skein_runtime.extensions.mcp_config import Server, ServerFile
from skein_runtime.extensions.new_warnings import NewWarnings
from skein_runtime.tools.tool import Tool
from skein_runtime.workspace import Workspace

if TYPE_CHECKING:
    from skein_runtime.extensions.mcp_catalog import Catalog
    from skein_runtime.extensions.mcp_connection import RunningServer
    from skein_runtime.extensions.mcp_servers import Servers


@frozen
class LoadedExtensions:
    instructions: str = ""  # follows the base prompt
    tools: tuple[Tool, ...] = ()
    warnings: tuple[e.Warned, ...] = ()


@frozen
class Invocation:
    """A custom command or a skill that the user called."""

    message: str
    attachment: e.Attachment
    mentioning: str  # the file's text, if its `@path` words are to be attached
    warnings: tuple[e.Warned, ...]


class Extensions:
    def __init__(
        self,
        workspace: Workspace,
        programs_instructions: str,
        given: Mapping[str, Server],
        loads_users_servers: bool,
    ) -> None:
        """`given` are the MCP servers that a program or an editor adds."""
        self._workspace, self._root = workspace, workspace.root
        self._programs_instructions = programs_instructions
        self._given, self._loads_users_servers = given, loads_users_servers
        self.reserved: set[str] = set()  # a frontend's own slash commands, such as /help
        warnings = NewWarnings()
        self._warn, self._new_warnings = warnings.add, warnings.take
        self._reader = instructions.Reader(self._warn, workspace.permissions.denials)
        self._servers: Servers | None = None

    async def load(self, trusted: Sequence[ServerFile] | None) -> LoadedExtensions:
        """Called as each message starts work. With None, no MCP server at all is offered."""
        found = skills.find(self._root, self._reader)
        self._with_commands(found, self._reader)  # for its warnings
        for skill in found.values():
            self._workspace.permissions.let_read(skill.path.parent)
        offered = {name: skill for name, skill in found.items() if skills.is_for_model(skill)}
        text = instructions.for_workspace(
            self._root, self._reader, self._programs_instructions, skills.room_for(offered.values())
        )
        text = skills.with_listing(text, offered.values(), self._warn)
        tools = [skills.tool(offered, self._warn)] if offered else []
        if trusted is not None and (mcp := await self.start_servers(trusted)):
            text, tools = "\n\n".join(filter(None, (text, mcp.text))), [*tools, *mcp.tools]
        return LoadedExtensions(text, tuple(tools), self._new_warnings())

    def after_result(self, result: e.Observed, records: Sequence[e.Record]) -> list[e.Record]:
        """The records to append after a tool's result, given those that the model knows."""
        found = instructions.for_subfolders(self._root, result, records, self._reader)
        return [*found, *self._new_warnings()]

    def commands(self, warn: instructions.Warn = lambda _: None) -> dict[str, Command]:
        """The skills and custom commands that the user can call, by name."""
        reader = evolve(self._reader, warn=warn)
        return self._with_commands(skills.find(self._root, reader), reader)

    def invoke(self, line: str) -> Invocation | None:
        """None unless the line starts with the name of one."""
        word, arguments = [*line.strip().split(maxsplit=1), ""][:2]
        if not (word.startswith("/") and (command := self.commands().get(word[1:].lower()))):
            return None
        filled, warnings = command.filled(arguments), list[str]()
        text = commands.with_shell_lines_noted(filled, command, warnings.append)
        wording = prompts.USE_SKILL if command.is_skill else commands.USE_COMMAND
        return Invocation(
            wording.format(name=command.name, request=arguments).strip(),
            e.Attachment(
                f"{'skill' if command.is_skill else 'command'} {command.name}",
                text,
                is_instructions=True,
            ),
            "" if command.is_skill else filled,
            tuple(map(e.Warned, warnings)),
        )

    async def start_servers(self, trusted: Sequence[ServerFile]) -> "Catalog | None":
        wanted = {}
        for name, entry in self.server_entries(trusted, self._warn).items():
            try:
                if not entry.server.disabled:
                    wanted[name] = entry.resolved()
                    self._workspace.secrets.add(entry.credentials())
            except ValueError as error:
                self._warn(f"The MCP server {name} is left out: {error}.")
        if wanted and self._servers is None:
            # In a thread, since the import takes long enough to freeze a screen.
            module = await anyio.to_thread.run_sync(
                import_module, "skein_runtime.extensions.mcp_servers"
            )
            self._servers = module.Servers(self._workspace, self._warn)
        return await self._servers.catalog(wanted) if self._servers else None

    def server_entries(
        self, trusted: Sequence[ServerFile], warn: instructions.Warn
    ) -> dict[str, mcp_config.Entry]:
        users = mcp_config.of_user(warn) if self._loads_users_servers else {}
        return mcp_config.entries(self._given, users, trusted)

    def server(self, name: str) -> "RunningServer | None":
        return self._servers.named(name) if self._servers else None

    def close(self) -> None:
        if servers := self._servers:
            self._servers = None
            servers.close()

    def _with_commands(
        self, found_skills: dict[str, Command], reader: instructions.Reader
    ) -> dict[str, Command]:
        found: dict[str, Command] = {}
        for each in (*found_skills.values(), *commands.find(self._root, reader).values()):
            if f"/{each.name}" in self.reserved:
                reader.warn(f"/{each.name} is built in. Rename {each.path} to call that.")
            elif (first := found.setdefault(each.name, each)) is not each:
                reader.warn(f"Skipped: {each.path} gives /{each.name}, as {first.path} does.")
        return dict(sorted(found.items()))
