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
        with open(path, "rb") as file:
            offset = 0
            for number, raw in enumerate(file, 1):
                raw_line = raw.removesuffix(b"\n").removesuffix(b"\r")
                line = raw_line.decode("utf-8-sig", "surrogateescape")
                if found := search(line):
                    column = len(line[: found.start()].encode(errors="surrogateescape")) + 1
                    row = os.fsencode(path), number, column, offset, raw_line[: int(width)]
                    sys.stdout.buffer.write(b"%b\0%d:%d:%d:%b\n" % row)
                offset += len(raw)


if __name__ == "__main__":
    main(*sys.argv[1:])
