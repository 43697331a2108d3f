"""Skein's pure core: the journal's records, the three functions over them, and `load`."""

from skein_core import events
from skein_core.analysis.session import Session, load
from skein_core.journal.reading import JournalError
from skein_core.reducer import apply, fold
from skein_core.rules.decider import decide
from skein_core.tape.messages import Tape
from skein_core.tape.render import render

__all__ = ["JournalError", "Session", "Tape", "apply", "decide", "events", "fold", "load", "render"]
