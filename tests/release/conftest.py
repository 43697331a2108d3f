import pytest

from tests.release.reading import move_in, unpack

pytest.register_assert_rewrite("tests.release.stored")


@pytest.fixture(scope="session")
def archives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archives")
    for name in ("stored", "format2"):
        unpack(name, folder / name)
    return folder


@pytest.fixture
def source(archives, name):
    """The session of this name, as its release left it. Tests only read it."""
    (found,) = archives.glob(f"*/{name}")
    return found


@pytest.fixture
def folder(source, workspace, home):
    return move_in(source, workspace, home)
