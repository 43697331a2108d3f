"""What the tests of MCP share."""

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel


def of(kind, agent):
    return [record for record in agent.records if isinstance(record, kind)]


def warnings(agent):
    return "\n".join(record.text for record in of(e.Warned, agent))


def external(agent):
    return [name for name in agent.engine.driver.actions.tools if name.startswith("mcp__")]


def work(workspace, *calls, **options):
    with Agent(ScriptedModel([*calls, "Done."]), workspace, **{"yes": True} | options) as agent:
        assert agent.run_sync("Go", operation="revision").outcome == "unchecked"
    return agent
