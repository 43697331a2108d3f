"""What an agent was told to do and not to do. None of it changes while the agent lives."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from attrs import field, frozen

from skein_core import events as e
from skein_core.rules.controls import CONTROLS
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.instructions import of_program
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.permissions.modes import mode_named
from skein_runtime.tools.tool import Tool

BUILT_IN = ("read", "list", "grep", "bash", "edit", "write", "fetch", "delegate", "skill")
_RESERVED = (*CONTROLS, *BUILT_IN, "append", "mcp_search", "mcp_call")


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _built_in(given: str | Iterable[str] | None) -> tuple[str, ...]:
    names = BUILT_IN if given is None else _names(given)
    if unknown := [name for name in names if name not in BUILT_IN]:
        raise SkeinError(f"There is no built-in tool {unknown[0]!r}. Use {', '.join(BUILT_IN)}.")
    return names


def _tools(given: Iterable[Tool]) -> tuple[Tool, ...]:
    tools, taken = tuple(given), set(_RESERVED)
    for tool in tools:
        if not isinstance(tool, Tool):
            raise SkeinError("Each of `tools` must be made by `tool(function)`.")
        if (name := tool.spec.name) in taken:
            raise SkeinError(
                f"There is a tool named {name!r} already. Rename your function, "
                "or give `tool` a `name`."
            )
        taken.add(name)
    return tools


def _mode(given: str | None) -> e.Mode | None:
    return None if given is None else mode_named(given)


def _folder(given: str | Path | None) -> Path | None:
    return None if given is None else Path(given).expanduser().absolute()


def _servers(given: Mapping[str, object] | None) -> dict[str, mcp_config.Server]:
    servers = {}
    for name, entry in (given or {}).items():
        try:
            servers[name] = mcp_config.parse(msgspec.to_builtins(entry))
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            raise SkeinError(f"The MCP server {name!r} cannot be used: {error}.") from None
    return servers


@frozen(kw_only=True)
class Options:
    """`Agent` takes these as its arguments, and docs/library.md says what each means."""

    check: str | None
    tools: tuple[Tool, ...] = field(converter=_tools)
    builtin_tools: tuple[str, ...] = field(converter=_built_in)
    servers: dict[str, mcp_config.Server] = field(converter=_servers)
    instructions: str = field(converter=of_program)
    user_setup: bool
    strict: bool

    yes: bool
    mode: e.Mode | None = field(converter=_mode)
    allow: tuple[str, ...] = field(converter=_names)
    deny: tuple[str, ...] = field(converter=_names)
    sandbox: bool
    network: bool
    secrets: tuple[str, ...] = field(converter=_names, repr=False)

    protect: tuple[str, ...] = field(converter=_names)
    trials: bool
    allow_old_failures: bool
    require_tested: bool
    deep: bool

    max_turns: int
    max_cost: float | None
    data_folder: Path | None = field(converter=_folder)
    verbose: bool

    # A child gets these two from its parent.
    denied: tuple[DenyRule, ...] = ()
    uses_default_check: bool = True

    def offers(self, tool: str) -> bool:
        return tool not in BUILT_IN or tool in self.builtin_tools

    @property
    def implied_denials(self) -> list[str]:
        """A check is a command too, and a document is a file. They go with those tools."""
        rules = [] if "bash" in self.builtin_tools else ["bash:*"]
        return rules if {"edit", "write"} & {*self.builtin_tools} else [*rules, "write:*"]
