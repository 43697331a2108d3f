"""grep for patterns that only Python reads, such as look-around, with ripgrep's output.

Usage: `python fallback_grep.py WIDTH PATTERN FILE...`

This is a program because a thread that is stuck in a regular expression cannot be stopped.
"""

import os
import re
import signal
import sys

MAX_SECONDS = 60  # for when Skein has died, and cannot end a search that never would


def main(width: str, pattern: str, *paths: str) -> None:
    signal.alarm(MAX_SECONDS)
    try:
        search = re.compile(pattern).search
    except (re.error, OverflowError, RecursionError, FutureWarning) as error:
        sys.exit(f"regex parse error: {error}")
    for path in paths:
        with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="\n") as file:
            for number, line in enumerate(file, 1):
                line = line.removesuffix("\n").removesuffix("\r")
                if search(line):
                    start = line[: int(width)].encode(errors="surrogateescape")
                    sys.stdout.buffer.write(b"%b\0%d:%b\n" % (os.fsencode(path), number, start))


if __name__ == "__main__":
    main(*sys.argv[1:])
