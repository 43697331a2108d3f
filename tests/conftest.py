import compileall
import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep bytecode despite PYTHONDONTWRITEBYTECODE, or each process would compile Skein anew."""
    sys.dont_write_bytecode = False
    if "PYTEST_XDIST_WORKER" not in os.environ:
        for package in config.rootpath.glob("skein_*"):
            compileall.compile_dir(package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imported modules stay to the end, so the garbage collector need not search them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the settings, keys or sessions of whoever runs it, or the make around it."""
    # Unlike `mktemp`, this does not list the folders of all earlier tests.
    folder = Path(tempfile.mkdtemp(prefix="home", dir=tmp_path_factory.getbasetemp()))
    for name in list(os.environ):
        if name.startswith(("SKEIN_", "XDG_", "MAKE")) or name.endswith(("_API_KEY", "_TOKEN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("SKEIN_CONFIG_DIR", str(folder / "config"))
    monkeypatch.setenv("SKEIN_DATA_DIR", str(folder / "data"))
    return folder


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path.resolve() / "workspace"
    folder.mkdir()
    return folder
