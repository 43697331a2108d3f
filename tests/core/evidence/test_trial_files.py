"""What a changed file is to the check, and what trials make of a file of code and tests."""

import doctest
import types

import pytest

from skein_core import events as e
from skein_core.evidence.trial_files import Reader, content_for

ELF = b"\x7fELF\x02"
MAKEFILE = ".PHONY: check\ncheck:\n\t./run\n"
PACKAGE = '{\n"version": "1",\n"scripts": {"test": "jest"}\n}\n'
PYPROJECT = '[project]\nversion = "1"\n[tool.pytest.ini_options]\naddopts = "-ra"\n'
RUST = "pub fn one() -> u8 {\n    0\n}\n"
MODULE = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() { assert_eq!(one(), 1); }\n}\n"
BARE = "#[test]\nfn a() {\n    assert_eq!(one(), 1);\n}\n"
RUST_EXAMPLE = "/// ```\n/// assert_eq!(one(), 1);\n/// ```\n"
PYTHON = 'def one():\n    """A number.\n\n    >>> one()\n    1\n    """\n    return 0\n'
PYTEST = "def one():\n    return 0\n\n\ndef test_one():\n    assert one() == 1\n"
BASE_CLASS = (
    'class Base(TestCase):\n    """Use:\n        def test_a(): ...\n    """\n    assert 0\n'
)
VITEST = "export const one = 0;\nif (import.meta.vitest) {\n  expect(one).toBe(1);\n}\n"


@pytest.fixture(params=["plain", "CRLF and a BOM"])
def sort(request):
    def encoded(text):
        if not isinstance(text, str):
            return text
        windows = request.param != "plain"
        return ("\ufeff" + text.replace("\n", "\r\n") if windows else text).encode()

    def sort(command, path, old, new, others={}):  # noqa: B006
        files = others | ({path: new} if isinstance(new, str) else {})
        reader = Reader(command, lambda name: (encoded(files.get(name)) or b"").decode())
        return reader.change(path, encoded(old), encoded(new))

    return sort


@pytest.mark.parametrize(
    ("command", "path", "text", "old", "new", "role"),
    [
        ("pytest", "pyproject.toml", PYPROJECT, '"1"', '"2"', "code"),
        ("pytest", "pyproject.toml", PYPROJECT, "-ra", "-k nothing", "setup"),
        ("pytest", "pyproject.toml", PYPROJECT, "[project]", "[project", "setup"),
        ("npm test", "package.json", PACKAGE, '"1"', '"2"', "code"),
        ("npm test", "package.json", PACKAGE, "jest", "true", "setup"),
        ("make check", "Makefile", MAKEFILE, "\t", "\t-", "setup"),
        ("pytest", "Makefile", MAKEFILE, "\t", "\t-", "code"),
        ("sh ./Grade.sh", "grade.sh", "exit 1\n", "1", "0", "setup"),
        ("cargo test", "lib.rs", RUST + MODULE, "    0", "    1", "code"),
        ("cargo test", "lib.rs", MODULE + RUST, "    0", "    1", "code"),
        ("cargo test", "lib.rs", RUST + MODULE, ", 1)", ", 0)", "test"),
        ("cargo test", "lib.rs", RUST + MODULE, "one", "two", "mixed"),
        ("cargo test", "lib.rs", RUST + MODULE, "(test)", "(any())", "test"),
        ("cargo test", "lib.rs", BARE + RUST, "#[test]", "#[ignore]\n#[test]", "test"),
        ("cargo test", "lib.rs", "#[cfg(test)]\nmod t;\n" + RUST, "mod t;", "mod u;", "test"),
        ("cargo test", "lib.rs", RUST_EXAMPLE + RUST, "```\n/// a", "```no_run\n/// a", "test"),
        ("pytest", "one.py", PYTHON, "    1", "    0", "test"),
        ("pytest", "one.py", PYTHON, "A number", "One", "code"),
        ("pytest one.py", "one.py", PYTEST, "== 1", "== 0", "test"),
        ("pytest one.py", "one.py", PYTEST, "return 0", "return 1", "code"),
        ("pytest", "testclient.py", "class TestClient:\n    assert 0\n", "0", "1", "code"),
        ("pytest", "one.py", PYTEST.replace("def t", "@mark(\n  7\n)\ndef t"), "7", "8", "test"),
        ("pytest", "one.py", PYTHON, '1\n    """\n    ', '0\n    """\n', "mixed"),
        ("pytest", "testing.py", BASE_CLASS, "assert 0", "assert 1", "code"),
        ("pytest", "db.py", "def test_connection():\n    return 0\n", "0", "1", "code"),
        ("vitest", "one.ts", VITEST, "(1)", "(0)", "test"),
        ("vitest", "one.ts", VITEST, "= 0", "= 1", "code"),
        ("python -m doctest A.MD", "A.MD", ">>> 1\n2\n", "2", "1", "test"),
        ("pytest", "A.MD", ">>> 1\n2\n", "2", "1", "code"),
    ],
)
def test_an_edit_is_sorted_by_the_part_that_it_touches(sort, command, path, text, old, new, role):
    assert sort(command, path, text, text.replace(old, new)).role == role


def test_what_a_build_made_is_no_change_but_a_program_in_place_of_a_script_is(sort):
    assert sort("./run.sh", "run.sh", None, ELF) is None
    assert sort("./run.sh", "run.sh", ELF, ELF + b"1") is None
    assert sort("./run.sh", "run.sh", "exit 1\n", ELF).role == "setup"


@pytest.mark.parametrize(
    ("command", "path", "text", "named"),
    [
        ("pytest ./tests/test_a.py::test_b", "tests/test_a.py", "", True),
        ("pytest -k test_b", "tests/test_a.py", "def test_b(): ...", True),
        ("pytest repro.py", "repro.py", "N = 1\ndef test_b():\n    assert N\n", True),
        ("sh grade.sh", "grade.sh", "", True),
        ("cd qa && cc test_a.c && ./a.out", "qa/test_a.c", "", True),
        ("pytest", "tests/test_a.py", "", False),
        ("pytest -k test_b", "conftest.py", "drop('test_b')", False),
        ("python -m pytest", "pytest.py", "", False),
        ("make check", "GNUmakefile", "check:\n", False),
        ("make check", "check", "", False),
    ],
)
def test_only_a_new_file_that_the_check_asks_for_stays_among_the_starting_tests(
    sort, command, path, text, named
):
    change = sort(command, path, None, text, {"Makefile": MAKEFILE})
    assert change.role in ("test", "setup") and change.named == named


@pytest.mark.parametrize(
    ("command", "path", "old", "new", "rewritten"),
    [
        ("make one", "Makefile", MAKEFILE, MAKEFILE + ".PHONY: one\none:\n\t./one\n", False),
        ("make one", "Makefile", MAKEFILE, MAKEFILE + "CC = true\none: check\n", True),
        ("npm run a:b", "package.json", PACKAGE, PACKAGE.replace('"}', '", "a:b": "x"}'), False),
        ("npm run a", "package.json", PACKAGE, PACKAGE.replace('jest"', 'x", "a": "x"'), True),
    ],
)
def test_a_new_recipe_for_the_check_rewrites_nothing(sort, command, path, old, new, rewritten):
    change = sort(command, path, old, new)
    assert change.named and change.rewritten == rewritten


def in_trial(files, path, old, new, others=()):
    old, new = (text and text.encode() for text in (old, new))
    change = Reader("", lambda _: "").change(path, old, new)
    content = content_for(change, e.Compared((change, *others)), files, old, new)
    return content and content.decode()


@pytest.mark.parametrize(("files", "failed"), [("old_code", 1), ("old_tests", 1), ("start", 0)])
def test_a_trial_runs_the_doctests_of_one_version_on_the_code_of_the_other(files, failed):
    old, new = PYTHON.replace("    1", "    0"), PYTHON.replace("return 0", "return 1")
    module = types.ModuleType("one")
    exec(in_trial(files, "one.py", old, new), vars(module))
    assert tuple(doctest.testmod(module, verbose=False)) == (failed, 1)


def test_new_tests_bring_their_imports_to_the_starting_code():
    new = "import math\n" + PYTEST.replace("== 1", "== math.floor(0.5)")
    names = {}
    exec(in_trial("old_code", "one.py", PYTEST, new), names)
    assert "math" in names and "test_one" in names


def test_the_tests_of_a_new_rust_module_are_built_without_its_code():
    assert in_trial("old_code", "src/one.rs", None, RUST + MODULE).strip() == MODULE.strip()
    module = e.Change("src/one.rs", "added", "mixed")
    new = f"mod one;\nmod untested;\n{RUST}"
    assert in_trial("old_code", "src/lib.rs", RUST, new, [module]) == f"{RUST}\npub mod one;\n"
    assert in_trial("old_code", "src/lib.rs", RUST, new) == RUST


def test_tests_in_a_macro_cannot_be_taken_out_and_are_marked(sort):
    old = "cases! {\n    #[test]\n    fn a() { assert!(one()); }\n}\n"
    change = sort("cargo test", "lib.rs", old, old.replace("one()", "true"))
    assert (change.inline, change.rewritten) == ("changed", True)
