import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def test_the_core_alone_has_the_version_and_the_requirements_of_the_whole_agent():
    core, whole = project(ROOT / "skein_core"), project(ROOT)
    for key in ("version", "requires-python", "license"):
        assert core[key] == whole[key]
    assert set(core["dependencies"]) <= set(whole["dependencies"])


def test_the_core_alone_comes_with_the_same_licence():
    assert (ROOT / "skein_core/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
