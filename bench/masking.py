"""Reading a command's 200 MB of output with 200 secrets known, beside reading it with none.

The output is source code, with one of the secrets in each 100 kB. The figures are medians.
"""

import base64
import random
import statistics
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio

import skein_runtime
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import MASK, Secrets

SECRETS, MEGABYTES, ROUNDS = 200, 200, 5
PIECE = 100_000  # bytes


def seconds_to_read(file: Path, times: int, keys: list[str]) -> float:
    command = f"for _ in $(seq {times}); do cat {file.name}; done"
    with closing(Shell(file.parent, Secrets(keys))) as shell:
        started = time.perf_counter()
        ran = anyio.run(partial(shell.run, command, timeout=600, show=lambda _: None))
        seconds = time.perf_counter() - started
    if ran.exit_code or (keys and not MASK.search(ran.output)):
        raise RuntimeError(f"The output was not read and masked: {ran.output[-200:]}")
    return seconds


def measure(megabytes: int = MEGABYTES, rounds: int = ROUNDS) -> dict[str, float]:
    chance = random.Random(1)
    keys = [base64.b64encode(chance.randbytes(24)).decode() for _ in range(SECRETS)]
    source = b"".join(map(Path.read_bytes, sorted(Path(skein_runtime.__path__[0]).rglob("*.py"))))
    pieces = (source[n * 1000 :][:PIECE] + f"\n{keys[n]}\n".encode() for n in range(100))
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "output")).write_bytes(b"".join(pieces))
        read = partial(seconds_to_read, file, megabytes // 10)
        runs = [(read([]), read(keys)) for _ in range(rounds)]
    return {
        "plain_s": statistics.median(plain for plain, _ in runs),
        "masked_s": statistics.median(masked for _, masked in runs),
        "ratio": statistics.median(masked / plain for plain, masked in runs),
    }
