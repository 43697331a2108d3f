"""Skein's pure core: the journal's records, the three functions over them, and `load`."""

from skein_core import events
from skein_core.decider import decide
from skein_core.messages import Tape
from skein_core.reading import JournalError
from skein_core.reducer import apply, fold
from skein_core.session import Session, load
from skein_core.tape.render import render

__all__ = ["JournalError", "Session", "Tape", "apply", "decide", "events", "fold", "load", "render"]
