"""A copy of a folder at another path, made once and then kept in step."""

import ctypes
import fcntl
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

MOST_ENTRIES = 400_000
MOST_BYTES = 10 * 2**30
MOST_NEIGHBOURS = 1_000

_FICLONE = 0x40049409
# The files in which installers and build tools write down the project's full path.
_HOLDS_PATHS = re.compile(
    r"""(\.(pth|egg-link|cmake|make|ninja|tcl)|(^|/)(
        __editable__[^/]*\.py | _\w*editable\w*\.py | direct_url\.json
        | (\.bin|[^/]*env[^/]*/bin|\.[tn]ox/[^/]+/bin)/[^/]+
        | \.modules\.yaml | \.pnpm-workspace-state[^/]*
        | CMakeCache\.txt | CMakeFiles/.*\.(txt|d|internal|json) | Makefile2? | config\.status
    ))$""",
    re.VERBOSE,
)

Stamp = tuple[int, ...]  # the mode and, unless it is a folder's, the size and the times


def repointed(text: str, source: str, target: str) -> str:
    """With each mention of the folder `source` changed to `target`."""
    mention = rf"(?:(?<![\w.~}})/-])|(?<=-[IL])|(?<=://)){re.escape(source)}(?![\w.-])"
    return re.sub(mention, lambda _: target, text)


class Mirror:
    def __init__(self, source: str, target: str, left_out: Collection[str]) -> None:
        """Raises `OSError` if `source` is too large. All are full paths with no link in them."""
        self._source, self._target, self._left_out = source, target, left_out
        self._copied: dict[str, tuple[Stamp, Stamp]] = {}  # as it was in each of the two, by path
        os.makedirs(target)
        self._room = min(MOST_BYTES, shutil.disk_usage(target).free // 2)
        self._scan(source, lambda: None)
        _link_neighbours(source, target)

    def pointed_here(self, text: str) -> str:
        return repointed(text, self._source, self._target)

    def update(self, may_stop: Callable[[], None]) -> None:
        """Take over what changed in the source, and take back what changed in the copy."""
        wanted, found = self._scan(self._source, may_stop), self._scan(self._target, may_stop)
        for path, stamp in reversed(found.items()):  # what lies in a folder comes before it
            is_folder = stat.S_ISDIR(stamp[0])
            stays = is_folder and path in wanted and stat.S_ISDIR(wanted[path][0])
            if not stays and self._copied.get(path) != (wanted.get(path), stamp):
                (os.rmdir if is_folder else os.unlink)(f"{self._target}/{path}")
                found[path] = ()
        for path, stamp in wanted.items():
            if not found.get(path):
                may_stop()
                # The check could not read such a file either.
                with suppress(PermissionError, FileNotFoundError):
                    self._copied[path] = stamp, self._copy(path, stamp[0])

    def _scan(self, top: str, may_stop: Callable[[], None]) -> dict[str, Stamp]:
        """By path from `top`, each folder before what lies in it."""
        found, size, folders, is_copy = {}, 0, [top], top == self._target
        for folder in folders:
            may_stop()
            with suppress(PermissionError, FileNotFoundError):
                if is_copy and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(folder, stat.S_IRWXU)
                for entry in os.scandir(folder):
                    with suppress(FileNotFoundError):
                        if entry.path not in self._left_out:
                            about = entry.stat(follow_symlinks=False)
                            found[entry.path[len(top) + 1 :]] = stamp_of(about)
                            size += about.st_size
                            if stat.S_ISDIR(about.st_mode):
                                folders.append(entry.path)
            if not is_copy and (len(found) > MOST_ENTRIES or size > self._room):
                raise OSError(self._too_large(size))
        return found

    def _too_large(self, size: int) -> str:
        limit = f"{self._room / 2**20:,.0f} MiB" if size > self._room else f"{MOST_ENTRIES:,} files"
        hint = "Remove old builds from it"
        if size > self._room < MOST_BYTES:
            limit, hint = (
                f"{limit}, half of the free space",
                "Set TMPDIR to a folder with more room",
            )
        return f"{self._source} is too large to copy, with over {limit}. {hint}"

    def _copy(self, path: str, mode: int) -> Stamp:
        source, target = f"{self._source}/{path}", f"{self._target}/{path}"
        if stat.S_ISDIR(mode):
            os.mkdir(target, stat.S_IMODE(mode) | stat.S_IRWXU)
        elif stat.S_ISLNK(mode):
            os.symlink(self._link_for(source), target)
        elif stat.S_ISREG(mode):
            if _HOLDS_PATHS.search(path):
                with open(source, "rb") as old, open(target, "xb") as new:
                    text = os.fsdecode(old.read())
                    new.write(os.fsencode(text if "\0" in text else self.pointed_here(text)))
            else:
                _clone(source, target)
            about = os.stat(source)
            os.chmod(target, stat.S_IMODE(mode))
            os.utime(target, ns=(about.st_atime_ns, about.st_mtime_ns))
        return stamp_of(os.lstat(target))

    def _link_for(self, link: str) -> str:
        """A link within the source stays within the copy, and any other leads where it did."""
        text = os.readlink(link)
        place = os.path.normpath(os.path.join(os.path.dirname(link), text))
        if not f"{place}/".startswith(f"{self._source}/"):
            return self.pointed_here(place if os.path.islink(place) else os.path.realpath(place))
        inside = os.path.relpath(place, os.path.dirname(link))
        return inside if os.path.isabs(text) or text.count("..") > inside.count("..") else text


def _link_neighbours(source: str, target: str) -> None:
    """So that a path such as ../venv leads from the copy where it does from the source."""
    with suppress(PermissionError), os.scandir(os.path.dirname(source)) as entries:
        for entry in islice(entries, MOST_NEIGHBOURS):
            with suppress(FileExistsError):
                os.symlink(entry.path, f"{os.path.dirname(target)}/{entry.name}")


def stamp_of(about: os.stat_result) -> Stamp:
    if stat.S_ISDIR(about.st_mode):
        return (about.st_mode,)
    return about.st_mode, about.st_size, about.st_mtime_ns, about.st_ctime_ns


def _clone(source: str, target: str) -> None:
    """The two share their blocks, where the file system can do that."""
    if sys.platform == "darwin":
        if ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0:
            return
    else:
        with open(source, "rb", 0) as old, open(target, "xb", 0) as new, suppress(OSError):
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return
    shutil.copyfile(source, target)
