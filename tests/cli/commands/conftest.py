import os
import sys
import tempfile
from pathlib import Path

import pytest

# Read before a test moves the home folder, in which rustup looks for its toolchains.
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))


@pytest.fixture
def place(monkeypatch):
    """Holds `project`, `home` and `tmp`. Like a real project and home, they do not lie in /tmp."""
    for name in list(os.environ):
        if name.upper().startswith(("UV_", "NPM_CONFIG_", "CARGO_")):
            monkeypatch.delenv(name)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name).resolve()
        for each in "project", "home", "tmp":
            (folder / each).mkdir()
        monkeypatch.setenv("HOME", str(folder / "home"))
        monkeypatch.setenv("TMPDIR", str(folder / "tmp"))
        monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
        monkeypatch.setenv("npm_config_update_notifier", "false")  # it would ask the registry
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")
        yield folder
