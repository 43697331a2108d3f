"""Reading, replacing and locking files, for every part of the runtime."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio

from skein_runtime.errors import SkeinError


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def make_private_folder(path: Path) -> None:
    path.mkdir(0o700, parents=True, exist_ok=True)


def remove_tree(folder: Path) -> None:
    """If it is there. Go's modules and an overlay's work folder lack the rights that this takes."""
    if os.path.lexists(folder):
        with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as bin:
            folder.rename(Path(bin, folder.name))


def read_text(path: Path, most: int) -> str:
    """A file that a person wrote: at most `most` characters of UTF-8, perhaps with a BOM."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except OSError as error:
        raise SkeinError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SkeinError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > most:
        raise SkeinError(f"{path} is over the limit of {most:,} characters. Shorten it.")
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a free name for a draft, which then replaces `path`: nobody sees half a file."""
    draft = path.with_name(f".skein-{os.urandom(8).hex()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, document: object) -> None:
    """Save settings for their owner alone. A link, as into the user's dotfiles, stays a link."""
    target = path.resolve()
    make_private_folder(target.parent)
    with replacing(target) as draft:
        draft.touch(0o600, exist_ok=False)
        with draft.open("w") as file:
            print(json.dumps(document, indent=2), file=file, flush=True)
            os.fsync(file.fileno())


async def wait_for_lock(descriptor: int) -> None:
    while not try_lock(descriptor):
        await anyio.sleep(0.02)


def try_lock(descriptor: int) -> bool:
    """Take a file's lock if it is free. It is released when the file is closed."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
