"""The states and the operations, as tables. The engine reads rows and never tests a name."""

# ruff: noqa: E501

from attrs import frozen

from skein_core import prompts
from skein_core.prompts import Brief
from skein_core.reducer import ATTEMPTS, SESSION_AGENT
from skein_core.state import Unit

# Tools are allowed by group. A tool that steers the unit is a group of its own.
WRITES = frozenset({"edit", "write"})
COMMANDS = frozenset({"shell", "check", "external"})  # they may change any file
READING = frozenset({"reading", "shell", "check"})
TRYING = READING | COMMANDS
EDITING = TRYING | WRITES
CHOICES = frozenset({"respond", "general", "revision", "task", "plan", "write_document"})


@frozen
class StateRow:
    brief: Brief  # goal, done-when, plan and guidance
    tools: frozenset[str]
    successors: tuple[str, ...] = ()  # the first is the engine's choice if the model makes none
    on_failure: str | None = None  # where a failing check sends the work
    opens_with_check: bool = False
    text_stops: bool = True  # a reply of text closes the state; otherwise only a tool does
    on_edit: str | None = None  # the state to which an edit leads, in the default protocol
    takes_plan: bool = False  # `submit_plan` closes the state too, in the default protocol


@frozen
class OperationRow:
    first: tuple[str, ...]
    opens_unit: bool = True
    changes_files: bool = True
    commands_write: bool = True
    offered: bool = True  # to the model, as a tool; otherwise only the user starts it
    by_children: bool = False  # children make attempts, and the unit only checks the best

    @property
    def default_state(self) -> str:
        """The state to start in if nobody chose one: the last of `first`, which only reads."""
        return self.first[-1]


CHECK_AGAIN = "recheck"  # the engine's own operation, for a result that the files have outdated
DELEGATED = "delegated"  # the operation of a child that only reads
MOVE = frozenset({"move"})

# fmt: off
STATES = {
    "Research":     StateRow(prompts.RESEARCH,     TRYING | MOVE | {"write"}, ("End", "Patch"), "Patch", on_edit="Patch", takes_plan=True),
    "Patch":        StateRow(prompts.PATCH,        EDITING | MOVE, ("Verification", "Research")),
    "Construction": StateRow(prompts.CONSTRUCTION, EDITING | MOVE, ("End", "Research"), "Construction"),
    "Verification": StateRow(prompts.VERIFICATION, TRYING | MOVE,  ("End", "Patch"), "Patch", opens_with_check=True, on_edit="Patch"),
    "End":          StateRow(prompts.END,          frozenset()),

    # The other operations have one state each.
    "Route":        StateRow(prompts.ROUTE,        CHOICES, takes_plan=True),
    "Answer":       StateRow(prompts.ANSWER,       frozenset({"respond"})),
    "Examination":  StateRow(prompts.EXAMINATION,  READING | {"escalate"}, takes_plan=True),
    "Review":       StateRow(prompts.REVIEW,       READING),
    "Inquiry":      StateRow(prompts.INQUIRY,      READING - {"check"}),
    "Revision":     StateRow(prompts.REVISION,     EDITING, on_failure="Revision"),
    "Planning":     StateRow(prompts.PLANNING,     READING | {"submit_plan"}, text_stops=False),
    "Writing":      StateRow(prompts.WRITING,      READING | {"outline"}, text_stops=False),
}

OPERATIONS = {
    SESSION_AGENT:    OperationRow(("Route",),  opens_unit=False, changes_files=False),
    "respond":        OperationRow(("Answer",), opens_unit=False, changes_files=False),
    "general":        OperationRow(("Examination",), changes_files=False, commands_write=False),
    "review":         OperationRow(("Review",), changes_files=False, commands_write=False, offered=False),
    "revision":       OperationRow(("Revision",)),
    "task":           OperationRow(("Patch", "Construction", "Research")),
    "plan":           OperationRow(("Planning",), changes_files=False, commands_write=False),
    "write_document": OperationRow(("Writing",), commands_write=False),
    CHECK_AGAIN:      OperationRow(("End",), opens_unit=False, changes_files=False),
    ATTEMPTS:         OperationRow(("End",), offered=False, by_children=True),
    DELEGATED:        OperationRow(("Inquiry",), changes_files=False, commands_write=False, offered=False),
}
# fmt: on

FULL_OPERATION = "task"  # for plan items, escalations, and a message that nobody could route

# The operation that a call of each of these tools asks for.
IMPLIED_OPERATIONS = {
    name: name for name, row in OPERATIONS.items() if row.opens_unit and row.offered
} | {
    "escalate": FULL_OPERATION,
    "outline": "write_document",
}


def describe_states(names: tuple[str, ...]) -> str:
    """A list of states for the model to choose from."""
    return "\n".join(
        prompts.OPTION.format(state=name, choose_to=STATES[name].brief.choose_to) for name in names
    )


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
