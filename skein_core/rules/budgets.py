"""The budgets that a session shares with its children. Each function says why one is spent."""

from skein_core.state import State, Unit


def of_turns(state: State, unit: Unit, under_way: int = 0) -> str | None:
    if unit.counts.model_calls + under_way < state.config.max_turns:
        return None
    return f"The budget of {state.config.max_turns} turns is spent (--max-turns)."


def of_cost(state: State) -> str | None:
    if state.config.cost_limit is None or state.cost < state.config.cost_limit:
        return None
    return f"The cost budget is spent (--max-cost): the session has cost ${state.cost:.4f}."
