"""What a frontend needs to show a session: its records as items, and a few ways to lay out text."""

from skein_core.analysis.display import Item, Projection
from skein_core.analysis.text import fenced
from skein_core.clips import one_line

__all__ = ["Item", "Projection", "fenced", "one_line"]
