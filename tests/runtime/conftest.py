import pytest

from tests import calculator


@pytest.fixture
def trials(workspace):
    calculator.need_trials(workspace)


@pytest.fixture
def no_namespaces(tmp_path, monkeypatch):
    calculator.forbid_namespaces(tmp_path / "bin", monkeypatch)


@pytest.fixture
def plain_copy(tmp_path, no_namespaces):
    calculator.need_landlock(tmp_path)


@pytest.fixture(params=["trials", "plain_copy"])
def any_copy(request):
    request.getfixturevalue(request.param)
