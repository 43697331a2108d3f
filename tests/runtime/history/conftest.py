from tests.runtime.history.working import session  # noqa: F401 - a fixture
