"""Swapping files in a copy of the workspace, so that builds notice.

`overlay_setup.py` runs this apart from Skein, so it imports only the standard library.
"""

import os
import shutil
import stat
import time

# What a source is compiled to, where that lies beside it.
_PRODUCTS = {".py": ".pyc", ".java": ".class"} | dict.fromkeys((".c", ".cc", ".cpp", ".cxx"), ".o")

Contents = dict[str, tuple[bytes, int] | None]  # with their modes, by path; None for no file


def swap(top: str, contents: Contents, last_run: float) -> None:
    """No link may lead to `top`, the folder that the paths count from."""
    swaps = {os.path.join(top, path): file for path, file in contents.items()}
    # Some tools compare whole seconds, so the time must lie in a later one than the last build.
    fresh = max(time.time(), int(last_run) + 1)
    by_folder: dict[str, list[str]] = {}
    for path in swaps:
        by_folder.setdefault(os.path.dirname(path), []).append(path)
    for folder, paths in by_folder.items():
        if _is_real_folder(folder):
            _clear(folder, paths, {path for path in paths if not swaps[path]}, fresh)
    for folder, paths in by_folder.items():
        for path in paths:
            if file := swaps[path]:
                _make_folder(folder)
                _write(path, *file, fresh)
    for folder in by_folder:
        _remove_if_emptied(folder, top)


def _clear(folder: str, paths: list[str], absent: set[str], fresh: float) -> None:
    """Remove `paths`, which lie in `folder`, and what was built from them."""
    for path in paths:
        _remove(path)
    modules = {os.path.basename(path)[:-3] for path in paths if path.endswith(".py")}
    if modules and _is_real_folder(cache := os.path.join(folder, "__pycache__")):
        for name in os.listdir(cache):
            if name.partition(".")[0] in modules:
                _remove(os.path.join(cache, name))
    kinds = set()
    for stem, kind in map(os.path.splitext, absent):
        if kind in _PRODUCTS:
            kinds.add(kind)
            if os.path.isfile(stem + _PRODUCTS[kind]):
                os.unlink(stem + _PRODUCTS[kind])
    # make does not notice that a wildcard has lost a file, but it does notice a newer neighbour.
    if compiled := tuple(kinds - {".py"}):
        for name in os.listdir(folder):
            if name.endswith(compiled):
                os.utime(os.path.join(folder, name), (fresh, fresh), follow_symlinks=False)


def _is_real_folder(path: str) -> bool:
    """Whether it is a folder, and no link leads to it."""
    return os.path.isdir(path) and os.path.realpath(path) == path


def _remove(path: str) -> None:
    if _is_real_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _make_folder(path: str) -> None:
    if not _is_real_folder(path):
        _make_folder(os.path.dirname(path))
        _remove(path)
        os.mkdir(path)


def _write(path: str, content: bytes, mode: int, fresh: float) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(content, path)
    else:
        with open(path, "xb") as file:
            file.write(content)
        os.chmod(path, stat.S_IMODE(mode))
    os.utime(path, (fresh, fresh), follow_symlinks=False)


def _remove_if_emptied(folder: str, top: str) -> None:
    """Python would import an empty folder as a package."""
    while folder != top and _is_real_folder(folder) and set(os.listdir(folder)) <= {"__pycache__"}:
        shutil.rmtree(folder)
        folder = os.path.dirname(folder)
