import os
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def python_on_path(monkeypatch):
    """Or the private /tmp would hide the tests' own Python, in a clone that lies in /tmp."""
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")


@pytest.fixture
def outside():
    """A folder that the private /tmp does not hide."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture(params=["/tmp", "/var/tmp"])
def anywhere(request):
    with tempfile.TemporaryDirectory(dir=request.param) as folder:
        yield Path(folder)


@pytest.fixture
def home_outside(outside, monkeypatch):
    """A home folder where real ones are: not in /tmp."""
    for name in list(os.environ):
        if name.upper().startswith(("UV_", "NPM_CONFIG_", "GOCACHE", "GOPATH", "CARGO_")):
            monkeypatch.delenv(name)
    (outside / "home").mkdir()
    monkeypatch.setenv("HOME", str(outside / "home"))
    return outside / "home"
