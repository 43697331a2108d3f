"""How full the model's window is."""

from skein_core import events as e
from skein_core.state import State


def window_used(state: State) -> float | None:
    """The share that the latest call and its reply took.

    None before one, and after `/clear` or `/compact`.
    """
    for record in reversed(state.records):
        match record:
            case e.Cleared():
                break
            case e.Collapsed(before=end) | e.Evicted(results_before=end) if end == record.seq:
                break
            case e.ModelReplied():
                sent = record.usage.input or record.size * state.tokens_per_character
                return (sent + record.usage.output) / state.window
    return None
