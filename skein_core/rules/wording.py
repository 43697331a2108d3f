"""Today's prompts and tool schemas, as the record from which tapes are rendered."""

from collections.abc import Iterable

from skein_core import events as e
from skein_core import prompts
from skein_core.rules.controls import CONTROLS
from skein_core.rules.protocols import protocol_of
from skein_core.state import State
from skein_core.tape.render import OFFERED
from skein_core.transitions import DELEGATED, OPERATIONS, STATES


def reworded(
    state: State, tools: Iterable[e.ToolSpec], instructions: str = "", only_reads: bool = False
) -> e.Worded | None:
    """Whatever differs from what the journal already holds, so that no text is stored twice."""
    specs = {tool.name: tool for tool in tools}
    specs |= {name: control.spec(name) for name, control in CONTROLS.items()}
    groups = {group for row in STATES.values() for group in row.tools}
    protocol = protocol_of(state).PROMPT
    if only_reads:
        groups = {*STATES[OPERATIONS[DELEGATED].default_state].tools}
        protocol = prompts.READING_PROTOCOL
    if "bash" not in specs:  # the program has left commands out
        groups.discard("check")
    groups -= protocol_of(state).HIDDEN_TOOLS  # each of those is a group of its own
    offered = tuple(name for name, spec in specs.items() if spec.group in groups)
    phrases = prompts.PHRASES | {
        "base": prompts.BASE.format(protocol=protocol),
        "instructions": instructions,
    }
    record = e.Worded(
        {key: text for key, text in phrases.items() if state.phrases.get(key) != text},
        tuple(spec for spec in specs.values() if state.tools.get(spec.name) != spec),
        {} if state.toolsets.get(OFFERED) == offered else {OFFERED: offered},
    )
    return record if record.phrases or record.tools or record.toolsets else None
