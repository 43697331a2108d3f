"""The Python project that the scripted agents work on: a parcel carrier's back office.

It is generated, so that it is the same everywhere. Its lines and files are about as long as those
of real code, and every agent's `read` shows any one file whole. The first and the last line of a
file are found in no other, which is how a script can tell that a request holds that file.
"""

AREAS = (
    *("tariffs", "invoices", "customs", "returns", "lockers", "couriers", "pallets"),
    *("claims", "labels", "routes", "permits", "refunds", "ferries", "samples"),
)
# The modules of each area, by their number of functions: from 3,600 to 11,500 characters.
MODULES = {"api": 12, "rules": 26, "limits": 8, "storage": 20, "reports": 22, "legacy": 16}
SHARED = "depot/money.py"
TEST_CLASS = "class Fees(unittest.TestCase):\n"
# The defects that a script can mend. No test shows either at the start.
DEFECTS = {"rules": 5, "reports": 7}  # the function of that module which adds the discount
WRONG, RIGHT = "price + discount", "price - discount"

_FUNCTION = '''
def fee_{number}(weight: int, discount: int = 0) -> int:
    """The fee in cents for a parcel of class {number}, by the {name}."""
    if weight <= 0:
        raise ValueError(f"a parcel must weigh something, not {{weight}}")
    price = {base} + weight * {number}
    if weight > HEAVY:
        price += SURCHARGE * (weight // HEAVY)
    if discount < 0:
        raise ValueError("a discount cannot be negative")
    return max(0, {result})

'''
_TEST = """
    def test_{module}_{number}(self):
        self.assertEqual({module}.fee_{number}(10), {price})
        self.assertRaises(ValueError, {module}.fee_{number}, 0)
"""
_SECTION = """
## {title}

`depot.{area}.{module}` has one function for each class of parcel. Each takes a weight in grams and
an optional discount in cents, and returns the fee in cents. A parcel over `HEAVY` pays the
surcharge once for each time that it reaches that weight. A fee is never below zero, so a discount
that is larger than the price is lost. A weight of zero or less raises `ValueError`.
"""
_RULE = """
## {title}

- The code is in `depot/{area}/`, and the manual page is `docs/{area}.md`.
- Test it with `{test}`. Add a test with every change.
- Amounts are whole cents and weights are whole grams. Never use a float.
"""


def module_path(area: str, module: str) -> str:
    return f"depot/{area}/{module}.py"


def tests_path(area: str) -> str:
    return f"tests/test_{area}.py"


def page_path(area: str) -> str:
    return f"docs/{area}.md"


def test_command(area: str) -> str:
    return f"python -B -m unittest tests.test_{area}"


def price(number: int) -> int:
    """What `fee_NUMBER(10)` returns in any module."""
    return 400 + 10 * number


def files() -> dict[str, str]:
    project = {".gitignore": "__pycache__/\n", "depot/__init__.py": "", "tests/__init__.py": ""}
    project[SHARED] = _module("common rules for money", 14, None)
    for area in AREAS:
        project[f"depot/{area}/__init__.py"] = ""
        for module, functions in MODULES.items():
            text = _module(f"{module} of {area}", functions, DEFECTS.get(module))
            project[module_path(area, module)] = text
        project[tests_path(area)] = _tests(area)
        project[page_path(area)] = _page(area)
    return project


def many_files(count: int) -> dict[str, str]:
    """Another project, of one-line files: twenty to a folder, and a thousand to a package."""
    return {f"package{n // 1000}/module{n // 20}/file{n}.py": f"N = {n}\n" for n in range(count)}


def instructions() -> str:
    """An AGENTS.md, which every agent puts into its prompt."""
    rules = (_RULE.format(title=a.title(), area=a, test=test_command(a)) for a in AREAS)
    return "# Working on depot\n" + "".join(rules)


def _module(name: str, functions: int, defect: int | None) -> str:
    text = f'"""Fees by the {name}."""\n\nHEAVY = 20_000\nSURCHARGE = 500\n\n'
    for number in range(1, functions + 1):
        result = WRONG if number == defect else RIGHT
        text += _FUNCTION.format(name=name, number=number, base=400, result=result)
    return f"{text}\n# End of the {name}.\n"


def _tests(area: str) -> str:
    text = f'"""Tests of {area}."""\n\nimport unittest\n\n'
    text += f"from depot.{area} import {', '.join(sorted(MODULES))}\n\n\n{TEST_CLASS}"
    for module in MODULES:
        for number in range(1, 7):
            text += _TEST.format(module=module, number=number, price=price(number))
    return f"{text}\n\n# End of the tests of {area}.\n"


def _page(area: str) -> str:
    sections = (_SECTION.format(title=name.title(), area=area, module=name) for name in MODULES)
    return f"# The manual of {area}\n{''.join(sections)}\nThe team for {area} keeps this page.\n"
