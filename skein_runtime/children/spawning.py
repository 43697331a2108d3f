"""Starting one of this folder's modules as a process, which neither Ctrl-C nor a kill reaches."""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

# It finds Skein where this process did, with no variable that a command would inherit.
_START = "import sys; sys.path[:] = sys.argv[1:]; from {} import main; main()"


def start(
    module: str,
    output: IO[bytes],
    keeping: Sequence[int],
    wrapper: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> subprocess.Popen[bytes]:
    """Run the module's `main`, with the file descriptors of `keeping` still open."""
    program = _START.format(f"{__package__}.{module}")
    return subprocess.Popen(
        [*wrapper, sys.executable, "-P", "-c", program, *map(os.path.abspath, sys.path)],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        cwd="/",
        env=variables,
        start_new_session=True,
        pass_fds=keeping,
    )


def give(process: subprocess.Popen[bytes], work: object) -> None:
    """For `pickle.load` on its standard input. This blocks until it has read most of that."""
    assert process.stdin
    with suppress(BrokenPipeError):  # it has ended, and its output says why
        pickle.dump(work, process.stdin)
        process.stdin.flush()


def last_words(output: IO[bytes]) -> str:
    output.seek(0)
    return "".join(output.read().decode(errors="replace").strip().splitlines()[-1:])
