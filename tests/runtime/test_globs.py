from pathlib import PurePath

import pytest

from skein_runtime import globs

FILES = ["a.py", "b.md", "tests/a.py", "x/tests/b.md"]


@pytest.mark.parametrize("folder", ["app", "[id]", "app/[id]"])
@pytest.mark.parametrize(
    "glob",
    ["*.py", "tests/", "app/tests", "**/tests/*.py", r"\[id\]/", r"app/\[id\]/*.py", "[^b]pp/"],
)
def test_a_glob_fits_the_same_files_when_counted_from_a_subfolder(glob, folder):
    above = globs.parse([glob])
    below = globs.parse(globs.from_subfolder(glob, PurePath(folder).parts))
    assert [*below.match_files(FILES)] == [f for f in FILES if above.match_file(f"{folder}/{f}")]


@pytest.mark.parametrize("glob", ["*.py", "/a.py", "tests/", "tests/*.py"])
def test_a_glob_fits_the_same_files_when_counted_from_above(glob):
    above = globs.parse([globs.from_parent(glob, PurePath("app/[id]"))])
    fitting = [name for name in FILES if above.match_file(f"app/[id]/{name}")]
    assert fitting == [*globs.parse([glob]).match_files(FILES)]
    assert not any(above.match_file(f"app/i/{name}") for name in FILES)
