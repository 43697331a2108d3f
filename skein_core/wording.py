"""Today's prompts and tool schemas, as the record from which tapes are rendered."""

from collections.abc import Iterable

from skein_core import events as e
from skein_core import prompts
from skein_core.controls import CONTROLS
from skein_core.state import State
from skein_core.transitions import OPERATIONS, STATES, states_of


def reworded(state: State, tools: Iterable[e.ToolSpec], instructions: str = "") -> e.Worded | None:
    """Whatever differs from what the journal already holds, so that no text is stored twice."""
    specs = [*tools, *(control.spec(name) for name, control in CONTROLS.items())]
    toolsets = {}
    for operation in OPERATIONS:
        groups = {group for name in states_of(operation) for group in STATES[name].tools}
        toolsets[operation] = tuple(spec.name for spec in specs if spec.group in groups)
    phrases = _phrases() | {"instructions": instructions}
    record = e.Worded(
        {key: text for key, text in phrases.items() if state.phrases.get(key) != text},
        tuple(spec for spec in specs if state.tools.get(spec.name) != spec),
        {key: names for key, names in toolsets.items() if state.toolsets.get(key) != names},
    )
    return record if record.phrases or record.tools or record.toolsets else None


def _phrases() -> dict[str, str]:
    phrases = dict(prompts.PHRASES)
    for name, operation in OPERATIONS.items():
        base = prompts.BASE if operation.opens_unit else prompts.BASE_OF_SESSION
        if len(operation.first) > 1:
            base += prompts.BASE_WITH_STATES
            options = _options(operation.first)
            phrases[f"question.first.{name}"] = prompts.FIRST_QUESTION.format(options=options)
        phrases[f"base.{name}"] = base
    for name, row in STATES.items():
        brief, guidance = row.brief, row.brief.guidance
        if row.successors:
            options = _options(row.successors)
            guidance += f"\n{prompts.NEXT.format(options=options)}"
            phrases[f"{name}.question"] = prompts.QUESTION.format(state=name, options=options)
            phrases[f"{name}.unchecked"] = prompts.NO_CHECK
        phrases[f"{name}.goal"] = brief.goal
        phrases[f"{name}.guidance"] = guidance
        phrases[f"{name}.working"] = prompts.WORKING.format(
            done_when=brief.done_when, plan=brief.plan
        )
    return phrases


def _options(names: tuple[str, ...]) -> str:
    return "\n".join(
        prompts.OPTION.format(state=name, choose_to=STATES[name].brief.choose_to) for name in names
    )
