import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the settings, keys or sessions of whoever runs it, or the make around it."""
    folder = tmp_path_factory.mktemp("home")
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
