"""What Skein has to know about a test runner."""

from collections.abc import Callable, Sequence

from attrs import frozen

from skein_core import events as e


@frozen(order=True)
class Target:
    """A test to run, or with no title, all the tests of a file. Either part may be unknown."""

    file: str  # counted from the folder where the runner starts
    title: str = ""


@frozen
class Runner:
    name: str
    # A regular expression for the words that start it, from the program's base name on.
    starts: str
    # From the whole output, without colours. None unless it is surely this runner's, and adds up.
    read: Callable[[str], e.TestRun | None]
    # Whether these arguments, or its settings, make it stop at a failure. The second parameter
    # gives the text of a file in the runner's folder, or "" for none.
    fails_fast: Callable[[Sequence[str], Callable[[str], str]], bool]
    # The arguments, changed so that it runs these tests and few others, and counts them. A title
    # that no test has is no error. None where the arguments reach none of them, or cannot be
    # changed so.
    only: Callable[[Sequence[str], Sequence[Target]], list[str] | None]
