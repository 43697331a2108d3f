"""What a user brings along from other agents: project instructions, skills and MCP servers."""

from collections.abc import Awaitable, Callable, Sequence

from attrs import frozen

from skein_core import events as e
from skein_runtime.tools.tool import Tool
from skein_runtime.workspace import Workspace

Approve = Callable[[e.ApprovalAsked], Awaitable[e.ApprovalAnswered]]


@frozen
class Brought:
    instructions: str = ""  # follows the base prompt
    tools: tuple[Tool, ...] = ()
    warnings: tuple[e.Warned, ...] = ()


class Extensions:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def gather(self, approve: Approve | None) -> Brought:
        """Called as each message starts work."""
        return Brought()

    def touched(self, result: e.Observed, records: Sequence[e.Record]) -> list[e.Record]:
        """What arrives with a tool's result, given the unit's records so far."""
        return []

    def skills(self) -> dict[str, str]:
        """The description of each skill, by name."""
        return {}

    def invoke(self, skill: str) -> e.Attachment:
        raise NotImplementedError

    def close(self) -> None:
        pass
