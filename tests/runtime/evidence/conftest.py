import pytest

from tests import calculator


@pytest.fixture
def trials(workspace):
    calculator.need_trials(workspace)


@pytest.fixture
def no_namespaces(tmp_path, monkeypatch):
    calculator.forbid_namespaces(tmp_path / "bin", monkeypatch)
