"""Making room. The oldest results, then whole turns, become stubs: many at once, so that the
provider's cache is lost seldom. The records stay in the journal, where `recall` finds them.
"""

import bisect

from msgspec.structs import replace

from skein_core import events as e
from skein_core.messages import Tape
from skein_core.reducer import apply
from skein_core.state import State, Unit
from skein_core.tape.layout1 import render

FULL = 0.8  # of the window; the rest is for the reply and for errors of the estimate
ROOMY = 0.45
MIN_WINDOW = 1_000


def tokens(state: State, tape: Tape) -> int:
    """An estimate, from what the provider counted for the previous tape."""
    return int(tape.size * state.tokens_per_character)


def before_call(state: State, unit: Unit, tape: Tape) -> e.Evicted | e.Halted | None:
    size = tokens(state, tape)
    if size <= FULL * state.window:
        return None
    must = size > state.window
    eviction = _shrink(state, unit, size, state.window, ROOMY * state.window, must)
    return eviction or (_too_small(size) if size > state.config.window else None)


def after_overflow(state: State, unit: Unit, failure: e.ModelFailed) -> e.Evicted | e.Halted:
    size = tokens(state, render(state))
    bare = _size(state, _ladder(state, unit, state.window)[-1])
    window = min(state.window, failure.window or max(size * 9 // 10, 2 * bare))
    for smaller in (window, max(min(window, size) // 2, MIN_WINDOW)):  # the second shrinks clips
        if eviction := _shrink(state, unit, size, smaller, ROOMY * min(window, size), must=True):
            return eviction
    return e.Halted("stopped", f"{_too_small(size).reason} ({failure.message})")


def after_rejection(state: State, unit: Unit) -> e.Evicted | None:
    """The provider refuses something on the tape, so each try leaves out one more kind of thing."""
    tape, eviction = render(state), _current(state, unit)
    end = _ladder(state, unit, state.window)[-1].turns_before
    for more in (
        {"images": True},
        {"results_before": end},
        {"turns_before": end},
        {"summaries": True},
    ):
        eviction = replace(eviction, **more)
        if render(apply(state, eviction)) != tape:
            return eviction
    return None


def _shrink(
    state: State, unit: Unit, size: int, window: int, target: float, must: bool
) -> e.Evicted | None:
    *gentle, everything = _ladder(state, unit, window)
    step = bisect.bisect_left(gentle, True, key=lambda rung: _size(state, rung) <= target)
    mildest = gentle[min(step, len(gentle) - 1)]
    if _size(state, mildest) < min(size, window):
        return mildest
    return everything if must and _size(state, everything) < size else None


def _ladder(state: State, unit: Unit, window: int) -> list[e.Evicted]:
    """Each eviction takes more than the one before it. Only the last takes the latest turn."""
    now = replace(_current(state, unit), window=window)
    if unit.number:
        cuts = [turn.seq for turn in unit.turns if isinstance(turn, e.ModelReplied)]
        end = max((turn.seq + 1 for turn in unit.turns), default=0)
    else:
        end = unit.said[-1].seq  # the session agent's latest message always stays
        cuts = [entry.seq for entry in state.dialogue if isinstance(entry, e.UserSaid)]
    rungs = [now]
    rungs += [replace(now, results_before=cut) for cut in cuts if cut > now.results_before]
    rungs += [replace(rungs[-1], turns_before=cut) for cut in cuts if cut > now.turns_before]
    return [*rungs, replace(now, results_before=end, turns_before=end)]


def _current(state: State, unit: Unit) -> e.Evicted:
    return replace(unit.evicted or e.Evicted(0, 0, 0), window=state.window)


def _size(state: State, eviction: e.Evicted) -> int:
    return tokens(state, render(apply(state, eviction)))


def _too_small(size: int) -> e.Halted:
    return e.Halted(
        "stopped",
        f"The request and the prompts alone, about {size:,} tokens, do not fit the model's window. "
        "Use a model with a larger one, or correct it with --context-window.",
    )
