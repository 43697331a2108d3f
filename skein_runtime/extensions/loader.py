"""Loading the user's extensions: project instructions, skills, commands and MCP servers."""

from collections.abc import Awaitable, Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from attrs import evolve, frozen

from skein_core import events as e
from skein_core import prompts
from skein_runtime.extensions import commands, instructions, mcp_config, skills
from skein_runtime.extensions.commands import Command
from skein_runtime.extensions.mcp_config import PROJECT_FILE, Server
from skein_runtime.extensions.new_warnings import NewWarnings
from skein_runtime.tools.tool import Tool
from skein_runtime.workspace import Workspace

if TYPE_CHECKING:
    from skein_runtime.extensions.mcp_servers import RunningServer, Servers

Approve = Callable[[e.ApprovalAsked], Awaitable[e.ApprovalAnswered]]
MOST_TOOLS = 128  # that OpenAI takes in a request
_YES = ("once", "always")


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
    def __init__(self, workspace: Workspace, programs_instructions: str, other_tools: int) -> None:
        """`other_tools` is how many tools a request holds beside those of extensions."""
        self._mcp_room = max(0, MOST_TOOLS - other_tools - 1)  # one is kept for `skill`
        self._workspace, self._root = workspace, workspace.root
        self._programs_instructions = programs_instructions
        self.given: dict[str, Server] = {}  # MCP servers that a frontend adds to the user's
        self.reserved: set[str] = set()  # a frontend's own slash commands, such as /help
        warnings = NewWarnings()
        self._warn, self._new_warnings = warnings.add, warnings.take
        self._reader = instructions.Reader(self._warn, workspace.permissions.denials)
        self._servers: Servers | None = None
        self.answers: dict[Path, e.Answer] = {}  # by the approval that was asked for

    async def load(self, approve: Approve | None) -> LoadedExtensions:
        """Called as each message starts work."""
        found = skills.find(self._root, self._reader)
        self._with_commands(found, self._reader)  # for its warnings
        for skill in found.values():
            self._workspace.permissions.let_read(skill.path.parent)
        offered = {name: skill for name, skill in found.items() if skills.is_for_model(skill)}
        text = instructions.for_workspace(self._root, self._reader, self._programs_instructions)
        text = skills.with_listing(text, offered.values(), self._warn)
        tools = [skills.tool(offered, self._warn)] if offered else []
        tools += await self._mcp_tools(approve)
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
            e.Attachment(f"{'skill' if command.is_skill else 'command'} {command.name}", text),
            "" if command.is_skill else filled,
            tuple(map(e.Warned, warnings)),
        )

    async def start_servers(self, approve: Approve | None, anew: bool) -> None:
        """`anew` ends those that run, and asks again about a file that the user declined."""
        if anew:
            await anyio.to_thread.run_sync(self.close)
            self.answers = {file: said for file, said in self.answers.items() if said in _YES}
        await self._mcp_tools(approve)

    def server(self, name: str) -> "RunningServer | None":
        return self._servers.named(name) if self._servers else None

    def project_approved(self, servers: dict[str, Server]) -> bool:
        stored = mcp_config.approval(self._workspace.real_root, servers)
        return stored.exists() or self.answers.get(stored) in _YES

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

    async def _mcp_tools(self, approve: Approve | None) -> list[Tool]:
        servers = self.given | mcp_config.of_user(self._warn)
        project = mcp_config.of_project(self._root, self._warn)
        if project and await self._approved(project, approve):
            servers |= project
        wanted = {}
        for name, server in servers.items():
            try:
                if not server.disabled:
                    wanted[name] = mcp_config.expanded(server)
                    self._workspace.secrets.add(mcp_config.credentials(server))
            except ValueError as error:
                self._warn(f"The MCP server {name} is left out: {error}.")
        if wanted and self._servers is None:
            # In a thread, since the import takes long enough to freeze a screen.
            module = await anyio.to_thread.run_sync(
                import_module, "skein_runtime.extensions.mcp_servers"
            )
            self._servers = module.Servers(self._workspace, self._mcp_room)
        return await self._servers.tools(wanted, self._warn) if self._servers else []

    async def _approved(self, servers: dict[str, Server], approve: Approve | None) -> bool:
        """No flag or rule can approve them: those are given before the file's content is known."""
        stored = mcp_config.approval(self._workspace.real_root, servers)
        if stored.exists():
            return True
        if approve and stored not in self.answers:
            reason = f"{PROJECT_FILE} in the workspace would start these MCP servers"
            rules = (f"{PROJECT_FILE} as it is now",)
            question = e.ApprovalAsked("mcp", mcp_config.shown(servers), reason, rules=rules)
            self.answers[stored] = (await approve(question)).answer
        answer = self.answers.get(stored, "nobody")
        if answer == "nobody":
            self._warn(f"{PROJECT_FILE} starts nothing until you run `skein mcp approve` here.")
        elif answer == "always":
            try:
                mcp_config.approve(self._workspace.real_root, servers)
            except OSError as error:
                self._warn(f"The approval holds only until Skein ends: {error}")
        return answer in _YES
