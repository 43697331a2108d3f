"""Skein's pure core: the journal's records, and the three functions over them."""

from skein_core import events
from skein_core.decider import decide
from skein_core.reading import JournalError
from skein_core.reducer import apply, fold
from skein_core.tape import render

__all__ = ["JournalError", "apply", "decide", "events", "fold", "render"]
