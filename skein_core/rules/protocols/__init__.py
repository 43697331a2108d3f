"""The two protocols, `default` and `strict`: everything in which their rules differ.

Both write the same units, states and moves to the journal. In `strict` the model is asked for each
of them. In `default` the engine infers them from what the model does.
"""

from collections.abc import Mapping
from typing import Protocol

from skein_core import events as e
from skein_core.prompts import Brief
from skein_core.rules.effects import Effect
from skein_core.rules.protocols import default, strict
from skein_core.state import State, Thread, Unit, Visit
from skein_core.tape.messages import Tape
from skein_core.transitions import StateRow


class Rules(Protocol):
    """What each protocol's module defines. A step is None where the protocol has none to take."""

    PROMPT: str  # explains the protocol to the model
    BRIEFS: Mapping[str, Brief]  # for each state
    HIDDEN_TOOLS: frozenset[str]  # not offered to a model. A program's script may still call them.
    SESSION_AGENT_SEES_WORKSPACE: bool
    STEERING_CALL_MUST_BE_ALONE: bool  # in its reply
    MOVE_NEEDS_STOP: bool
    ACCEPTS_MOVE_TO_OPEN_STATE: bool
    SUGGESTS_TOOLS_OF_OTHER_STATES: bool  # after a call of a tool that does not exist

    def announced_check(self, state: State, unit: Unit) -> e.Check | None:
        """The check that the model is told of."""

    def opening_lines(self, unit: Unit, row: StateRow) -> list[str]:
        """What the model is told as a state opens, after the state's guidance."""

    def due_collapse(
        self, state: State, thread: Thread, unit: Unit, tape: Tape
    ) -> e.Collapsed | None:
        """The collapse of closed turns that is due before the next model call."""

    def allowed_groups(self, state: State, row: StateRow) -> frozenset[str]:
        """The groups of the tools that may be called in a state."""

    def is_an_aside(self, unit: Unit) -> bool:
        """Whether a reply of text would now only answer the user, and leave the state open."""

    def chooses_next_state(self, call: e.Call) -> bool:
        """Whether a call between two states counts as the model's choice of the next."""

    def before_work(self, state: State, unit: Unit) -> Effect | None:
        """The step to take before the unit's first state."""

    def before_call(self, state: State, unit: Unit, visit: Visit, call: e.Call) -> Effect | None:
        """The step that a call implies. The call then runs in the unit or state it leads to."""

    def in_state(self, state: State, unit: Unit, visit: Visit) -> Effect | None:
        """The step to take in the open state, in place of a model call."""

    def between_states(self, state: State, unit: Unit) -> Effect | None:
        """The step to take between two states, in place of asking the model."""

    def before_ending(self, state: State, unit: Unit, check: e.Check) -> Effect | None:
        """The step to take before a unit ends: run its check, or send the work back."""

    def waits_for_user(self, state: State, unit: Unit) -> bool:
        """Whether the unit's report is a question that gives the user the turn."""


def protocol_of(state: State) -> Rules:
    if state.config.strict:
        return strict
    return default
