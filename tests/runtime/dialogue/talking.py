"""What the tests of a dialogue share."""

from skein_runtime.dialogue.slash import Dialogue


def of(agent, kind):
    return [record for record in agent.records if isinstance(record, kind)]


async def enter(agent, line):
    answer = await Dialogue(agent, None).enter(line)
    return await agent.run() if answer.then == "work" else answer.text
