"""What a tool is, and the context that it runs in."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from attrs import frozen

from skein_core import arguments
from skein_core.events import ApprovalAsked, Observed, Record, ToolSpec
from skein_runtime.errors import Refusal as Refusal
from skein_runtime.permissions.policy import Permissions
from skein_runtime.shell.shell import Shell
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.secrets import Secrets

A = TypeVar("A")
Arguments = Mapping[str, Any]
Group = Literal["reading", "shell", "edit", "write", "external", "engine"]


@frozen
class Context:
    root: Path  # the workspace, resolved
    permissions: Permissions
    shell: Shell
    blobs: Blobs
    secrets: Secrets
    records: Sequence[Record]  # the unit's, and earlier ones that are still on the tape
    may_edit: bool  # if false, `write` may only create files, and replace those it created
    read_only: bool  # the unit changes nothing, not even through a command
    limit: int  # characters of a result that the model sees unclipped
    show: Callable[[str], None]  # live output


@frozen
class Tool:
    """`judge` changes nothing, and returns a question where the user must approve the call.

    A tool with `unwrap` only names another tool and its arguments, which take the call's place.
    Each may raise `Refusal`, `ArgumentError` or `OSError`, and that becomes an observation.
    """

    spec: ToolSpec
    run: Callable[[Arguments, Context], Awaitable[Observed]]
    judge: Callable[[Arguments, Context], ApprovalAsked | None]
    unwrap: Callable[[Arguments], Awaitable[tuple["Tool", Arguments]]] | None = None


def typed_tool(
    name: str,
    description: str,
    group: Group,
    kind: type[A],
    run: Callable[[A, Context], Awaitable[Observed]],
    judge: Callable[[A, Context], ApprovalAsked | None] = lambda _, __: None,
) -> Tool:
    """A tool whose arguments are the fields of the attrs class `kind`."""
    return Tool(
        ToolSpec(name, description, arguments.schema(kind), group),
        lambda values, context: run(arguments.read(values, kind), context),
        lambda values, context: judge(arguments.read(values, kind), context),
    )
