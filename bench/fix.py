"""The input that each agent sends for one scripted fix. A script's turns are not a model's.

Two fifths of the turns investigate, two fifths read, edit, build and test one defect after
another, and the last fifth verifies. Every agent takes the same actions on the same files.
"""

import bisect
import json
from collections.abc import Iterable

from bench import trial
from bench.script import Edit, Move, Read, Shell, Step, replies

LENGTHS = (20, 60)
MODULES, FUNCTIONS = 24, 10  # a module is 104 lines, or 3,100 characters
REQUEST = "Some tariffs charge a discount instead of granting it. Fix them, so that the tests pass."
BUILD, TEST = "python -m compileall -f tariffs", "python -m unittest -v"
WRONG, RIGHT = "price + discount", "price - abs(discount)"
METHOD = (
    "Figures are characters of whole requests, as compact JSON with tools before messages, over "
    "every call; ratios are to opencode. New input lies past the longest prefix that a request "
    "shares with any earlier one. A warm cache also holds the tools and the system prompt from an "
    "earlier session. The plain `skein` row has the first of these routes:"
)

# Where Skein's state boundaries fall. The targets are held against the first, which is the route
# that its prompts describe for a fix.
LAYOUTS = {
    "two states": "Patch investigates and edits, then Verification",
    "one state": "everything in Patch, and Verification stops at once",
    "three states": "Research, Patch, Verification",
    "three states, rereading": "the same, and Patch reads every second file of Research again",
}

_FUNCTION = '''
def band_{band}(weight: int, discount: int = 0) -> int:
    """The price in cents of a parcel in band {band} of zone {zone}."""
    if weight <= 0:
        raise ValueError("a parcel must weigh something")
    price = {base} + weight * {band}
    if weight > HEAVY:
        price += SURCHARGE
    return max(0, {result})

'''
_TEST = """
    def test_zone_{zone:02}(self):
        from tariffs.zone_{zone:02} import band_5
        self.assertEqual(band_5(10, discount=30), {price})
"""
_FINDING = (
    "- tariffs/zone_{zone:02}.py, `band_5`, line 53: `price + discount` adds the discount, so "
    "test_zone_{zone:02} gets 60 cents too much. "
)


def files(turns: int) -> dict[str, str]:
    project = {".gitignore": "__pycache__/\n", "tariffs/__init__.py": ""}
    tests = "import unittest\n\n\nclass Tariffs(unittest.TestCase):"
    for zone in range(MODULES):
        text = f'"""Tariffs of zone {zone}."""\n\nHEAVY, SURCHARGE = 20_000, {zone + 1}00\n\n'
        for band in range(1, FUNCTIONS + 1):
            result = WRONG if band == 5 and zone < turns // 10 else "price - discount"
            text += _FUNCTION.format(zone=zone, band=band, base=400 + zone, result=result)
        project[_module(zone)] = text
        tests += _TEST.format(zone=zone, price=420 + zone)
    return project | {"test_tariffs.py": tests}


def steps(turns: int, layout: str = "two states") -> list[Step]:
    faulty, sound = range(turns // 10), iter(range(turns // 10, MODULES))
    look: list[Step] = [Shell("git ls-files"), Shell(TEST), Read("test_tariffs.py")]
    for turn in range(turns * 2 // 5 - len(look)):
        search = Shell(f"grep -rn --include='*.py' 'def band_{turn // 3 + 1}(' tariffs | sort")
        look.append(Read(_module(next(sound))) if turn % 3 else search)
    mend: list[Step] = []
    verify: list[Step] = [Shell("git diff"), Shell(TEST)]
    for zone in faulty:
        path = _module(zone)
        mend += [Read(path), Edit(path, WRONG, RIGHT), Shell(BUILD), Shell(TEST)]
        probe = f"from tariffs.zone_{zone:02} import *; print(band_5(1, 9), band_5(30000, 9999))"
        verify += [Read(path), Shell(f"python -c '{probe}'")]
    del verify[turns // 5 :]

    findings = "\n".join(_FINDING.format(zone=zone) for zone in faulty)
    cause = (
        f"`{TEST}` has {len(faulty)} failures out of {MODULES}. Each zone is a module of ten band "
        "functions of one shape: base price, weight, a surcharge over HEAVY, then the discount, "
        "floored at 0. The sound zones subtract the discount, and the tests' expected prices "
        f"agree with them, so the tests are right. The defects:\n{findings}"
    )
    changed = f"{cause}\nEach now returns `max(0, {RIGHT})`. `{BUILD}` and all the tests pass."
    research = Move("Research", "Find which tariffs add the discount, and why the tests fail.")
    goal = "Make every tariff subtract the discount, so that the tests pass."
    check = Move("Verification", "Show that every zone grants its discount.", changed, TEST)
    end = Move("End", "Report the fix.", report(turns))
    again = [step for step in look if isinstance(step, Read)][::2] * ("rereading" in layout)
    match layout:
        case "two states":
            return [Move("Patch", goal), *look, *mend, check, *verify, end]
        case "one state":
            return [Move("Patch", goal), *look, *mend, *verify, check, end]
        case _:
            return [research, *look, Move("Patch", goal, cause), *again, *mend, check, *verify, end]


def report(turns: int) -> str:
    paths = ", ".join(_module(zone) for zone in range(turns // 10))
    return (
        f"`band_5` added the discount to the price in {paths}. It now subtracts it, as the other "
        f"bands and zones do. The package builds and all {MODULES} tests pass. A discount larger "
        "than the price gives 0, and a heavy parcel still pays its surcharge. No test was changed."
    )


def run(agent: str, turns: int, layout: str = "two states") -> trial.Trial:
    script = replies(agent, REQUEST, steps(turns, layout), report(turns))
    with trial.workspace(files(turns)) as root:
        ran = trial.run(agent, REQUEST, script, root)
        if ran.exit_code or len(ran.scripted) != len(script) or not trial.succeeds(TEST, root):
            raise RuntimeError(f"{agent} did not follow the script:\n{ran.output[-2000:]}")
    return ran


def count(bodies: Iterable[bytes]) -> dict[str, int]:
    """As METHOD says."""
    texts: list[str] = []
    new = warm = 0
    for request in map(json.loads, bodies):
        last = {name: request.pop(name, []) for name in ("tools", "messages")}
        text = json.dumps(request | last, ensure_ascii=False, separators=(",", ":"))
        cached = max((_shared(text, earlier) for earlier in texts), default=0)
        new += len(text) - cached
        warm += len(text) - max(cached, text.index('{"role":"user"'))
        texts.append(text)
    return {"calls": len(texts), "total": sum(map(len, texts)), "new": new, "new_warm": warm}


def measure(agents: Iterable[str]) -> dict[str, dict[str, dict[str, int]]]:
    """Counts by length and agent. Runs differ only in a few digits, so there is one of each."""
    runs = {agent: (agent, "two states") for agent in agents if agent != "skein-litellm"}
    runs |= {f"skein, {layout}": ("skein", layout) for layout in list(LAYOUTS)[1:]}
    return {
        str(turns): {
            name: count(call.body for call in run(agent, turns, layout).calls)
            for name, (agent, layout) in runs.items()
        }
        for turns in LENGTHS
    }


def _shared(one: str, other: str) -> int:
    lengths = range(1, len(one) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: not other.startswith(one[:length]))


def _module(zone: int) -> str:
    return f"tariffs/zone_{zone:02}.py"
