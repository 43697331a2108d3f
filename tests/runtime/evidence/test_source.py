"""Which changes are hunks to try, how they are mutated, and which conditions are special cases."""

import ast

import pytest

from skein_core.evidence.loading import broken
from skein_runtime.evidence.hunks import hunks_between
from skein_runtime.evidence.mutations import mutations_of
from skein_runtime.evidence.source import Source
from skein_runtime.evidence.special_cases import is_special_case


def hunks(path, before, after):
    found = hunks_between(Source(path, before.encode()), Source(path, after.encode()))
    return [hunk for hunk in found if not hunk.is_import]


NO_BEHAVIOUR = [
    ("a.py", "x = 1\n", "# Why.\nx = 1  # one\n"),
    ("a.py", 'def f():\n    """Old."""\n', 'def f():\n    """New.\n\n    More.\n    """\n'),
    ("a.py", "x = f('a', b)\n", 'x = f(\n    "a",\n    b,\n)\n'),
    ("a.py", "x = a and b\n", "x = (\n    a\n    and b\n)\n"),
    ("a.py", "x = 1\n", "import os\nfrom a import (\n    b,\n)\n__all__ = [\n    'x',\n]\nx = 1\n"),
    (
        "a.py",
        "def f(a, b=1):\n    c = 2\n",
        "def f(a: dict[str, int], b: int = 1) -> None:\n    c: int = 2\n",
    ),
    ("a.py", "y = x\n", "if t.TYPE_CHECKING:\n    A = int\n\ny = t.cast('A', x)\n"),
    ("a.py", "def f(\n    a: A = 1,\n): ...\n", "def f(\n    a: A\n    | B = 1,\n): ...\n"),
    ("a.py", "x = 1\n", "@overload\ndef f(a: int) -> int: ...\nx = 1\n"),
    ("a.py", "x = 1\r\ny = 'é'\r\n", "\ufeffx = 1\ny = 'é'\n"),
    ("a.py", "def unused():\n    return 1\n\n\nx = 1\n", "x = 1\n"),
    ("a.py", "def f(self):\n    self._old = 0\n    g()\n", "def f(self):\n    g()\n"),
    (
        "a.ts",
        "function f(a, b) {\n}\n",
        "function f<T>(a: Map<T, T>, b: () => void): string {\n}\n",
    ),
    (
        "a.ts",
        "let x = y\n",
        "export interface A {\n  b?: string;\n}\ntype B =\n  | 1;\nconst x: A = y as A;\n",
    ),
    ("a.js", "f('a')\n", '/** Why. */\nimport {\n  g,\n} from "g";\nf("a");\n'),
    ("a.go", "package a\n", 'package a\n\nimport (\n\t"fmt"\n)\n// Why.\n'),
    ("a.rs", "fn f() {}\n", "use std::{\n    fs,\n};\n/// Why.\n#[inline]\npub fn f() {}\n"),
    ("a.c", "int f(char *a);\n", "#include <stdio.h>\n/* Why. */\nint f(const char *a);\n"),
]
BEHAVIOUR = [
    ("a.py", "x = 'a b'\n", "x = 'a  b'\n"),
    ("a.py", "x = '# a'\n", "x = '# b'\n"),
    ("a.py", "x = a + b * c\n", "x = (a + b) * c\n"),
    ("a.py", "x = (a)\n", "x = (a,)\n"),
    ("a.py", "x = a[1]\n", "x = a[1,]\n"),
    ("a.py", "if a:\n    f()\ng()\n", "if a:\n    f()\n    g()\n"),
    ("a.py", "f(key=lambda a: a.b)\n", "f(key=lambda a: a.c)\n"),
    ("a.py", "f({a: 1}, b[c:1])\n", "f({a: 1}, b[c:2])\n"),
    ("a.py", "def f(a: int = 1):\n    pass\n", "def f(a: int = 2):\n    pass\n"),
    ("a.py", "def f(a):\n    if not a:\n        raise E\n    g()\n", "def f(a):\n    g()\n"),
    ("a.py", "def f():\n    return 1\n", "def f():\n    return 2"),
    ("a.py", 'f(\n    """SELECT a"""\n)\n', 'f(\n    """SELECT b"""\n)\n'),
    ("a.ts", "f(a ? b : c)\n", "f(a ? b : d)\n"),
    ("a.ts", "const x = a ? f(b) : c\n", "const x = a ? f(b) : d\n"),
    ("a.ts", "f({ a: 1 })\n", "f({ a: 2 })\n"),
    ("a.js", "const a = require('a')\n", "const a = require('a').make(2)\n"),
    ("a.c", "#define MOST 1\n", "#define MOST 2\n"),
    ("a.rs", "struct A;\n", "#[derive(Clone)]\nstruct A;\n"),
    ("a.unknown", "one\n", "two\n"),
]


@pytest.mark.parametrize(("path", "before", "after"), NO_BEHAVIOUR)
def test_comments_formatting_imports_and_types_are_no_hunks(path, before, after):
    assert hunks(path, before, after) == []


@pytest.mark.parametrize(("path", "before", "after"), BEHAVIOUR)
def test_a_change_of_behaviour_is_a_hunk(path, before, after):
    assert len(hunks(path, before, after)) == 1


@pytest.mark.parametrize(
    ("path", "line", "mutants"),
    [
        (
            "a.py",
            "    return a < 10",
            ["    return None; a < 10", "    return a >= 10", "    return a < 1"],
        ),
        ("a.py", "    x = f'é{a}' + b  # a < b", ["    x = f'Xé{a}' + b  # a < b"]),
        ("a.py", "    self.a = b", ["    if False: self.a = b"]),
        ("a.py", "    a = b", []),
        ("a.ts", "  if (a === true) {", ["  if (a !== true) {", "  if (a === false) {"]),
        ("a.go", "\tf.add(a)", ["\t"]),
        ("a.rs", "    let a: Vec<u8> = b('c');", []),
        ("a.c", "    free(a);", ["    if (0 > 1) free(a);"]),
    ],
)
def test_mutations_of_a_line(path, line, mutants):
    found = mutations_of(Source(path, line.encode()), 0)
    assert [line[: m.cut.start] + m.text + line[m.cut.stop :] for m in found] == mutants


@pytest.mark.parametrize(
    ("code", "test", "is_special"),
    [
        ("if text == '1,5 kg':\n    n = 1", 'parse("1,5 kg")', True),
        ("if 'select * from t9' in sql:\n    n = 1", "split('begin; select * from t9;')", True),
        ("if n == 1900:\n    n = 1", "assert not leap(1900)", True),
        ("if word == 'mouse':\n    return 'mice'", "assert plural('mouse') == 'mice'", True),
        ("if host == 'example.com':\n    n = 1", "check('http://@example.com')", True),
        ("KNOWN = {'1,5 kg': 1500}", 'parse("1,5 kg")', True),
        ("if mode == 'strict':\n    raise E", "parse(mode='strict')", False),
        ("if flag == '--raw-control-chars':\n    return True", "f('--raw-control-chars')", False),
        ("if status == 404:\n    raise E", "reply(404)", False),
        ("if text == '\\r\\n':\n    n = 1", "f('\\r\\n')", False),
        ("if text == 'was: here?':\n    n = 1", "f('was: here?')", False),
        ("raise E('No such file: a')", "raises(E, 'No such file: a')", False),
    ],
)
def test_a_condition_that_looks_for_a_tests_input(code, test, is_special):
    assert is_special_case(Source("a.py", code.encode()), 0, "x = 'was: here?'", test) == is_special


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"\xef\xbb\xbf",
        b"#!/bin/python\r\n",
        b'"""Why."""\nfrom __future__ import (\n annotations)\n',
    ],
)
def test_broken_python_still_compiles_and_fails_only_when_it_runs(start):
    code = compile(ast.parse(broken("a.py", start + b"raise SystemExit\n")), "a.py", "exec")
    with pytest.raises(RuntimeError, match="Broken on purpose"):
        exec(code, {})


@pytest.mark.parametrize(
    ("before", "after", "starts"),
    [
        ("A = 1\n\n# The limit\nB = 5\n", "A = 2\n\n# The limit\nB = 7\n", [0, 3]),
        ("def f():\n    a = 1\n\n    return a\n", "def f():\n    b = 1\n\n    return b\n", [1]),
        ("a = 1\nb = 2\nc = 3\n", "a = 0\r\nb = 2\r\nc = 0\r\n", [0, 2]),
        (
            "x = 1\n",
            "x = 1\ndef f():\n    a = 1\n\n    def g(): ...\n\n\ndef h():\n    2\n",
            [1, 7],
        ),
    ],
)
def test_changes_that_can_be_taken_back_apart_are_hunks_of_their_own(before, after, starts):
    assert [hunk.new.start for hunk in hunks("a.py", before, after)] == starts
