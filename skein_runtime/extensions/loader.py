"""Loading the user's extensions: project instructions, skills and MCP servers."""

from collections.abc import Awaitable, Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from attrs import frozen

from skein_core import events as e
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import instructions, mcp_config, skills
from skein_runtime.extensions.mcp_config import PROJECT_FILE, Server
from skein_runtime.tools.tool import Tool
from skein_runtime.workspace import Workspace

if TYPE_CHECKING:
    from skein_runtime.extensions.mcp_servers import RunningServer, Servers

Approve = Callable[[e.ApprovalAsked], Awaitable[e.ApprovalAnswered]]
_YES = ("once", "always")


@frozen
class LoadedExtensions:
    instructions: str = ""  # follows the base prompt
    tools: tuple[Tool, ...] = ()
    warnings: tuple[e.Warned, ...] = ()


class Extensions:
    def __init__(self, workspace: Workspace, programs_instructions: str = "") -> None:
        self._workspace, self._root = workspace, workspace.root
        self._programs_instructions = programs_instructions
        self.given: dict[str, Server] = {}  # MCP servers that a frontend adds to the user's
        self._servers: Servers | None = None
        self._answers: dict[Path, e.Answer] = {}  # by the approval that was asked for
        self._warned: list[str] = []
        self._warnings_given = 0

    async def load(self, approve: Approve | None) -> LoadedExtensions:
        """Called as each message starts work."""
        found = skills.find(self._root, self._warn)
        for skill in found.values():
            self._workspace.permissions.let_read(skill.folder)
        offered = {name: skill for name, skill in found.items() if skill.for_model}
        text = instructions.for_workspace(self._root, self._warn, self._programs_instructions)
        text = skills.with_listing(text, offered.values(), self._warn)
        tools = [skills.tool(offered)] if offered else []
        tools += await self._mcp_tools(approve)
        return LoadedExtensions(text, tuple(tools), self._new_warnings())

    def after_result(self, result: e.Observed, records: Sequence[e.Record]) -> list[e.Record]:
        """The records to append after a tool's result, given those that the model knows."""
        found = instructions.for_subfolders(self._root, result, records, self._warn)
        return [*found, *self._new_warnings()]

    def skills(self) -> dict[str, str]:
        """The description of each skill, by name."""
        return {name: s.description for name, s in skills.find(self._root, self._warn).items()}

    def invoke(self, skill: str) -> e.Attachment:
        if found := skills.find(self._root, self._warn).get(skill):
            return e.Attachment(f"skill {skill}", found.text)
        raise SkeinError(f"There is no skill {skill}. /help lists them.")

    async def start_servers(self, approve: Approve | None, anew: bool) -> None:
        """`anew` ends those that run, and asks again about a file that the user declined."""
        if anew:
            await anyio.to_thread.run_sync(self.close)
            self._answers = {file: said for file, said in self._answers.items() if said in _YES}
        await self._mcp_tools(approve)

    def server(self, name: str) -> "RunningServer | None":
        return self._servers.named(name) if self._servers else None

    def project_approved(self, servers: dict[str, Server]) -> bool:
        stored = mcp_config.approval(self._root, servers)
        return stored.exists() or self._answers.get(stored) in _YES

    def close(self) -> None:
        if servers := self._servers:
            self._servers = None
            servers.close()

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
            self._servers = module.Servers(self._workspace)
        return await self._servers.tools(wanted, self._warn) if self._servers else []

    async def _approved(self, servers: dict[str, Server], approve: Approve | None) -> bool:
        """No flag or rule can approve them: those are given before the file's content is known."""
        stored = mcp_config.approval(self._root, servers)
        if stored.exists():
            return True
        if approve and stored not in self._answers:
            reason = f"{PROJECT_FILE} in the workspace would start these MCP servers"
            rules = (f"{PROJECT_FILE} as it is now",)
            question = e.ApprovalAsked("mcp", mcp_config.shown(servers), reason, rules=rules)
            self._answers[stored] = (await approve(question)).answer
        answer = self._answers.get(stored, "nobody")
        if answer == "nobody":
            self._warn(f"{PROJECT_FILE} starts nothing until you run `skein mcp approve` here.")
        elif answer == "always":
            try:
                mcp_config.approve(self._root, servers)
            except OSError as error:
                self._warn(f"The approval holds only until Skein ends: {error}")
        return answer in _YES

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.append(text)

    def _new_warnings(self) -> tuple[e.Warned, ...]:
        new, self._warnings_given = self._warned[self._warnings_given :], len(self._warned)
        return tuple(map(e.Warned, new))
