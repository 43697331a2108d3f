"""The states and the operations, as tables. The engine reads rows and never tests a name."""

# ruff: noqa: E501

from attrs import frozen

from skein_core import prompts
from skein_core.prompts import Brief
from skein_core.reducer import SESSION_AGENT
from skein_core.state import Unit

# Tools are allowed by group. A tool that steers the unit is a group of its own.
READING = frozenset({"reading", "shell"})
TRYING = READING | {"external"}
EDITING = TRYING | {"edit", "write"}
CHOICES = frozenset({"respond", "general", "revision", "task", "plan", "write_document"})


@frozen
class StateRow:
    brief: Brief  # goal, done-when, plan and guidance
    tools: frozenset[str]
    successors: tuple[str, ...] = ()  # the first is the engine's choice if the model makes none
    on_failure: str | None = None  # where a failing check sends the work
    opens_with_check: bool = False
    text_stops: bool = True  # otherwise only one of its tools closes it


@frozen
class OperationRow:
    first: tuple[str, ...]
    opens_unit: bool = True
    changes_files: bool = True
    commands_write: bool = True


MOVE = frozenset({"move"})

# fmt: off
STATES = {
    "Research":     StateRow(prompts.RESEARCH,     TRYING | MOVE | {"write"}, ("End", "Patch"), "Patch"),
    "Patch":        StateRow(prompts.PATCH,        EDITING | MOVE, ("Verification", "Research")),
    "Construction": StateRow(prompts.CONSTRUCTION, EDITING | MOVE, ("End", "Research"), "Construction"),
    "Verification": StateRow(prompts.VERIFICATION, TRYING | MOVE,  ("End", "Patch"), "Patch", opens_with_check=True),
    "End":          StateRow(prompts.END,          frozenset()),

    # The other operations have one state each.
    "Route":        StateRow(prompts.ROUTE,        CHOICES),
    "Answer":       StateRow(prompts.ANSWER,       frozenset({"respond"})),
    "Examination":  StateRow(prompts.EXAMINATION,  READING | {"escalate"}),
    "Revision":     StateRow(prompts.REVISION,     EDITING, on_failure="Revision"),
    "Planning":     StateRow(prompts.PLANNING,     READING | {"submit_plan"}, text_stops=False),
    "Writing":      StateRow(prompts.WRITING,      READING | {"outline"}, text_stops=False),
}

OPERATIONS = {
    SESSION_AGENT:    OperationRow(("Route",),  opens_unit=False, changes_files=False),
    "respond":        OperationRow(("Answer",), opens_unit=False, changes_files=False),
    "general":        OperationRow(("Examination",), changes_files=False, commands_write=False),
    "revision":       OperationRow(("Revision",)),
    "task":           OperationRow(("Patch", "Construction", "Research")),
    "plan":           OperationRow(("Planning",), changes_files=False, commands_write=False),
    "write_document": OperationRow(("Writing",), commands_write=False),
}
# fmt: on

FULL_OPERATION = "task"  # for plan items, escalations, and a message that nobody could route


def successors(unit: Unit) -> tuple[str, ...]:
    """The states that may follow the unit's open or last one."""
    if unit.visits:
        return STATES[unit.visits[-1].state].successors
    return OPERATIONS[unit.operation].first


def states_of(operation: str) -> list[str]:
    names = list(OPERATIONS[operation].first)
    for name in names:
        names += [successor for successor in STATES[name].successors if successor not in names]
    return names
