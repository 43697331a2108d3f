"""The records that open a unit and close a state."""

from typing import Literal

from skein_core import events as e
from skein_core.state import State, Unit, user_check
from skein_core.transitions import OPERATIONS


def open_unit(state: State, operation: str, request: str, chosen: bool = True) -> e.UnitOpened:
    check = user_check(state.config, OPERATIONS[operation].changes_files)
    return e.UnitOpened(operation, request, check, chosen=chosen)


def close(unit: Unit, stop: str, by: Literal["model", "engine"] = "model") -> e.StateClosed:
    return e.StateClosed(unit.visits[-1].state, stop, by)
