"""Where the workspace is, and where Skein keeps its own settings and data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from skein_runtime.disk import make_private_folder
from skein_runtime.errors import SkeinError

_chosen: ContextVar[Path | None] = ContextVar("data_folder", default=None)


def home() -> Path:
    """`Path.home` raises for a user who has none, as in a container."""
    return Path("/", os.path.expanduser("~")).resolve()


def config_dir() -> Path:
    return _folder("SKEIN_CONFIG_DIR", "XDG_CONFIG_HOME", "~/.config")


def data_dir() -> Path:
    return _chosen.get() or _usual_data_dir()


def private_dirs() -> list[Path]:
    """No tool gets at these unasked. The usual data folder has the keys, whichever is in use."""
    return [*dict.fromkeys((config_dir(), _usual_data_dir(), data_dir()))]


@contextmanager
def keeping_data_in(folder: Path | None) -> Iterator[None]:
    """For a program's `data_folder`. It holds for this task, and those that it starts."""
    token = _chosen.set(folder)
    try:
        yield
    finally:
        _chosen.reset(token)


def _usual_data_dir() -> Path:
    return _folder("SKEIN_DATA_DIR", "XDG_DATA_HOME", "~/.local/share")


def saving_dir() -> Path:
    """Holds a note on each file that is being written."""
    return data_dir() / "saving"


def mcp_logins_dir() -> Path:
    return data_dir() / "mcp-logins"


def history_file(frontend: str) -> Path:
    """The file of the lines that the user has typed in this frontend."""
    make_private_folder(data_dir())
    path = data_dir() / f"history-{frontend}"
    path.touch(0o600)
    return path


def existing_workspace(folder: str | Path) -> Path:
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        what = "is not a directory" if root.exists() else "does not exist"
        raise SkeinError(f"The workspace {root} {what}. Name an existing directory.")
    return root


def _folder(skein_variable: str, xdg_variable: str, default: str) -> Path:
    path = os.environ.get(skein_variable) or Path(os.environ.get(xdg_variable) or default, "skein")
    return Path(path).expanduser().absolute()
