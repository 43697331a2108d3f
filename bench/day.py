"""A working day as one conversation: what the user says, and what the model does about it.

A third of the messages need some 50,000 characters of reading and about five calls, and the others
need one to three calls, much as in a small sample of a real model's conversations. The day is long
enough to fill a window of 200,000 tokens.

Changing this script changes every figure, so old and new results could no longer be compared.
"""

from collections.abc import Callable

from bench import project
from bench.project import module_path, page_path, test_command, tests_path
from bench.script import Edit, Message, Read, Shell, Test, Turn

GIT = "git -c user.name=bench -c user.email=bench@localhost"


def fix(area: str, module: str = "rules") -> Message:
    """Look around, read, write a failing test, and mend the code."""
    number, source = project.DEFECTS[module], module_path(area, module)
    first = (module_path(area, "api"), source, project.SHARED)
    others = [name for name in ("limits", "storage", "rules", "reports") if name != module]
    second = (*(module_path(area, name) for name in others), tests_path(area))
    look = (
        Shell(f"ls depot/{area} && git log --format=%s -5"),
        Shell(f"grep -n 'def fee_[{number}-9](' depot/{area}/*.py"),
    )
    test = _new_test(
        area,
        f"{module}_grant_the_discount",
        f"{module}.fee_{number}(10, discount=30), {project.price(number) - 30}",
    )
    mend = Edit(source, project.WRONG, project.RIGHT)
    return Message(
        f"A customer says that a voucher made a class {number} parcel dearer, not cheaper, in the "
        f"{module} of {area}. Find out why, see whether the rest of that package has the same "
        "mistake, and fix it with a test.",
        "task",
        (
            Turn(look, "I will find where that fee is worked out."),
            Turn(tuple(map(Read, first))),
            Turn(tuple(map(Read, second)), "That looks like it. Now the other modules and tests."),
            Turn((test, Test(test_command(area))), "First a test that fails.", first + second),
            Turn((mend, Test(test_command(area))), "It fails as the customer says. Now the fix."),
        ),
        f"`fee_{number}` in `{source}` added the discount to the price instead of subtracting it, "
        "so a voucher of 30 cents made the parcel 60 cents dearer than it should be. It now "
        "subtracts the discount, as the functions beside it do.\n\n"
        f"I added `test_{module}_grant_the_discount` to `{tests_path(area)}`. It failed before the "
        f"change and passes now, as do the other tests of {area}. No earlier test passed a "
        "discount, which is how this went unnoticed. I did not look into `legacy.py`.",
    )


def explain(area: str) -> Message:
    """A question that takes as much reading as a fix."""
    first = tuple(module_path(area, name) for name in ("api", "rules", "limits"))
    second = (*(module_path(area, n) for n in ("storage", "reports", "legacy")), project.SHARED)
    return Message(
        f"I have to review a change to {area} tomorrow. How does that package work out a fee, and "
        "where do its modules disagree? Change nothing.",
        "general",
        (
            Turn((Shell(f"wc -l depot/{area}/*.py"), Shell(f"grep -c HEAVY depot/{area}/*.py"))),
            Turn(tuple(map(Read, first))),
            Turn(tuple(map(Read, second))),
        ),
        f"Each module of `depot/{area}` has one function for each class of parcel, and all have "
        "the same shape: refuse a weight of zero or less, start from 400 cents, add the weight "
        "times the class, add `SURCHARGE` for each multiple of `HEAVY`, take off the discount, and "
        "never go below zero.\n\nThey disagree in two places: `rules.fee_5` and `reports.fee_7` "
        "add the discount instead of subtracting it. Also, every module has its own `HEAVY` and "
        "`SURCHARGE` rather than those of `depot/money.py`, so a change to one misses the others.",
        first + second,
    )


def question(area: str) -> Message:
    """About code that was read before."""
    return Message(
        f"In the rules of {area}, what happens if the voucher is worth more than the parcel costs?",
        "general",
        (),
        f"The fee is 0. Every function in `{module_path(area, 'rules')}` ends in `max(0, ...)`, "
        "so the rest of the voucher is lost, and nothing is paid out or carried over. A negative "
        "discount raises `ValueError`.",
        (module_path(area, "rules"),),
    )


def recap(area: str) -> Message:
    """Answered from the dialogue alone."""
    return Message(
        f"Give me one sentence about the {area} fix that I can send to the customer.",
        "respond",
        (),
        "We added your voucher to the price by mistake; that is fixed, and we will refund you.",
    )


def change(area: str) -> Message:
    source = module_path(area, "limits")
    edit = Edit(source, "HEAVY = 20_000", "HEAVY = 25_000")
    test = _new_test(area, "heavy_starts_at_25_kg", "limits.fee_1(25_000), 25_400")
    return Message(
        f"In the limits of {area}, a parcel should count as heavy from 25 kg, not 20.",
        "task",
        (Turn((edit, test, Test(test_command(area)))),),
        f"`HEAVY` in `{source}` is now 25,000 grams. A new test shows that a parcel of exactly "
        f"25 kg pays no surcharge, and all the tests of {area} pass.",
    )


def prose(area: str) -> Message:
    note = "## Rules\n\nA voucher always lowers the fee. Until today it raised that of class 5.\n"
    return Message(
        f"Mention the voucher fix in the manual page of {area}.",
        "revision",
        (Turn((Read(page_path(area)),)), Turn((Edit(page_path(area), "## Rules\n", note),))),
        f"`{page_path(area)}` now says under Rules that a voucher always lowers the fee.",
    )


def commit(area: str) -> Message:
    command = f"git status --short && git add -A && {GIT} commit -qm 'Mend the fees of {area}'"
    return Message(
        "Commit this.",
        "revision",
        (Turn((Shell(command),)),),
        f"Committed as “Mend the fees of {area}”. The working tree is clean.",
    )


def second_fix(area: str) -> Message:
    """In an area that was read hours ago, so an agent that still holds its files saves reading."""
    return fix(area, "reports")


def _new_test(area: str, name: str, arguments: str) -> Edit:
    test = f"\n    def test_{name}(self):\n        self.assertEqual({arguments})\n"
    return Edit(tests_path(area), project.TEST_CLASS, project.TEST_CLASS + test)


# One row for each stretch of work. Six rows go back to an area that the day had left.
_PLAN: tuple[tuple[str, tuple[Callable[[str], Message], ...]], ...] = (
    ("tariffs", (fix, question, change, commit)),
    ("invoices", (fix, prose, commit)),
    ("customs", (explain, question)),
    ("returns", (fix, recap, change, commit)),
    ("invoices", (change,)),
    ("lockers", (fix, question, commit)),
    ("tariffs", (second_fix, prose, commit)),
    ("couriers", (fix, change, commit)),
    ("pallets", (explain,)),
    ("returns", (question,)),
    ("claims", (fix, prose, commit)),
    ("labels", (fix, change, recap)),
    ("lockers", (change,)),
    ("routes", (fix, question, commit)),
    ("claims", (second_fix, commit)),
    ("permits", (fix, prose, commit)),
    ("refunds", (fix, commit)),
    ("ferries", (explain,)),
    ("routes", (question,)),
    ("samples", (fix, question, change, commit)),
)
MESSAGES = tuple(kind(area) for area, kinds in _PLAN for kind in kinds)
