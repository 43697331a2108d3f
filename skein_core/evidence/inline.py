"""Tests that stand in a file of code, as in Rust and in doctests: taking the two apart."""

import re
import zlib
from collections.abc import Collection

from attrs import frozen

# The rest of an item that starts in the first column: one line, or all up to its closing brace.
_ITEM = r"(?:.*[;}][ \t]*$|.*(?>(?:\n(?!\}).*)*)\n\}.*)\n?"
_RUST_TEST = re.compile(
    r"(?m)^(?:#\[.*\]\n)*?"
    r"(?:#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?r?test\b).*?\]|(?=mod tests? \{))"
    rf"(?>(?:\s*#\[.*?\])*)\s*+{_ITEM}"
)
_RUST_EXAMPLE = re.compile(
    r"(?m)^[ \t]*//[/!] ?```.*(?>(?:\n[ \t]*//[/!](?! ?```).*)*)\n.*```.*\n?"
)
_RUST_LEFT_OVER = re.compile(r"(?s)#\[(?:\w+::)?test\].*")  # as in a macro
_VITEST = re.compile(rf"(?m)^(?=if \(import\.meta\.vitest\)){_ITEM}")
_PYTHON_TEST = re.compile(
    r"(?m)^(?>(?:@.*(?>(?:\n[ \t)\]].*)*)\n)*)"
    r"(?:(?:async )?def test_|class Test|class \w+\(.*TestCase\))"
    r".*(?>(?:\n+[ \t)].*)*)\n?"
)
_TEST_FUNCTION = re.compile(r"(?m)^(?: {0,4}|\t)(?:async )?def test")
_IMPORT = re.compile(r"(?m)^(?!from __future__)(?:from \S+ )?import (?:\([^()]*\)|.*)\n?")
_SCRATCH_TEST = re.compile(r"(?i)(?:^|[/_])(?:repro|check|test|verif)[^/]*$")
_LONG_STRING = re.compile(r"(?s)[rRuU]?(\"\"\"|''').*?\1")
_EXAMPLE = re.compile(r"(?m)^[ \t]*>>>.*(?:\n(?![ \t]*(?:$|\"\"\"|''')).*)*")


@frozen
class Parts:
    """Any file's `code`, followed by any version's `tests`, is a file that runs those tests."""

    code: str
    tests: str = ""
    entangled: str = ""  # the part of `code` that holds tests which could not be taken out
    imports: str = ""  # those in `code`, where `tests` may need them


def split(path: str, text: str) -> Parts:
    """`text` has plain line feeds."""
    match path.rpartition(".")[2].lower():
        case "rs":
            return _rust(text)
        case "py":
            return _python(path, text)
        case "js" | "mjs" | "jsx" | "ts" | "mts" | "tsx":
            return Parts(_VITEST.sub("", text), "".join(_VITEST.findall(text)))
    return Parts(text)


def examples(text: str) -> list[str]:
    """Those that Python's doctest would run."""
    return _EXAMPLE.findall(text)


def is_stand_in(title: str) -> bool:
    """Whether this is a name that `split` made up, to hold a file's doctests apart from it."""
    return bool(re.search(r"_doctests_\d+$|\bDoctests$", title))


def declarations(rust: str, modules: Collection[str]) -> str:
    """The lines that bring in these modules. Without them, their tests would not be built."""
    declared = re.findall(r"(?m)^(?:pub(?:\(.*\))? )?mod (\w+);", rust)
    return "".join(f"pub mod {name};\n" for name in declared if name in modules)


def _rust(text: str) -> Parts:
    tests, code = "".join(_RUST_TEST.findall(text)), _RUST_TEST.sub("", text)
    if shown := "".join(_RUST_EXAMPLE.findall(code)):
        shown = re.sub(r"(?m)^[ \t]*//[/!]", "///", shown).rstrip("\n")
        tests += f"\n{shown}\n#[cfg(doctest)]\npub struct Doctests;\n"
    code = _RUST_EXAMPLE.sub("", code)
    return Parts(code, tests, "".join(_RUST_LEFT_OVER.findall(code)))


def _python(path: str, text: str) -> Parts:
    tests: list[str] = []

    def take_test(found: re.Match[str]) -> str:
        if not (_TEST_FUNCTION.search(found[0]) and re.search(r"assert|raises", found[0])):
            return found[0]  # such as a `TestClient`, or `test_connection` in a driver
        tests.append(found[0])
        return ""

    def take_examples(found: re.Match[str]) -> str:
        opening, _, inside = found[0].removesuffix(found[1]).partition(found[1])
        if not (shown := examples(inside)):
            return found[0]
        body = "\n\n".join(["", *shown, "    "])
        name = f"_doctests_{zlib.crc32(body.encode(errors='replace'))}"
        tests.append(f"def {name}():\n    {opening}{found[1]}{body}{found[1]}\n")
        return f"{opening}{found[1]}{_EXAMPLE.sub('', inside)}{found[1]}"

    code = _PYTHON_TEST.sub(take_test, text)
    if tests and (_SCRATCH_TEST.search(path) or not _IMPORT.sub("", code).strip()):
        return Parts("", text)  # the rest only serves the tests
    imports = "".join(_IMPORT.findall(code)) if tests else ""
    code = _LONG_STRING.sub(take_examples, code)
    return Parts(code, "\n\n".join(tests), imports=imports)
