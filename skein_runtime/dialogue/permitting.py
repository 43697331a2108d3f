"""/mode and /permissions."""

from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.permissions.modes import MODES, mode_named
from skein_runtime.shell.output import visible

USAGE = "/permissions remove N removes one, and /permissions remove all every one."


async def mode(dialogue: Dialogue, name: str) -> Response:
    agent = dialogue.agent
    if name:
        agent.mode = mode_named(name)
        now = MODES[agent.mode]
        return Response(f"The mode is: {now.label}. {now.meaning}")
    rows = (
        f"{'>' if each == agent.mode else ' '} {each:10} {described.meaning}"
        for each, described in MODES.items()
    )
    return Response("\n".join([*rows, "/mode NAME changes it."]))


async def permissions(dialogue: Dialogue, argument: str) -> Response:
    policy = dialogue.agent.engine.workspace.permissions
    rules = policy.stored()
    numbered = {str(number): rule for number, rule in enumerate(rules, 1)}
    match argument.lower().split():
        case []:
            denied = [f"Denied: {_shown(rule.text)}" for rule in policy.denials.rules]
            parts = dialogue.agent.engine.setup.parts
            set_up = [f"Allowed by {part.path}: {_shown(r)}" for part in parts for r in part.allow]
            return Response("\n".join([_listing(rules, policy.given), *set_up, *denied]))
        case ["remove", "all"]:
            unwanted = rules
        case ["remove", *numbers] if numbers:
            if unknown := [number for number in numbers if number not in numbered]:
                raise SkeinError(f"There is no rule {unknown[0]}. /permissions lists them.")
            unwanted = [numbered[number] for number in dict.fromkeys(numbers)]
        case _:
            raise SkeinError(f"/permissions lists the stored rules. {USAGE}")
    policy.forget(unwanted)
    removed = [f"Removed {_shown(rule)}" for rule in unwanted]
    return Response("\n".join([*removed, _listing(policy.stored(), policy.given)]))


def _listing(stored: list[str], given: list[str]) -> str:
    lines = ["No rule is stored for this project."]
    if stored:
        rows = (f"{number:>3}  {_shown(rule)}" for number, rule in enumerate(stored, 1))
        lines = ["Always allowed in this project:", *rows, USAGE]
    return "\n".join(lines + [f"Allowed by --allow: {_shown(rule)}" for rule in given])


def _shown(rule: str) -> str:
    return visible(rule).replace("\n", r"\n")
