"""Run an agent from Python, with a tool of your own, and print its records as they come."""

import asyncio

from skein_runtime import Agent, ScriptedModel, call, tool


def stock(item: str) -> int:
    """How many of an item are in the warehouse."""
    return {"bolts": 140, "nuts": 12}.get(item, 0)


model = ScriptedModel([call("stock", item="nuts"), "12 nuts are left."])
# For a real model, import skein_llm and put this line in its place:
# model = skein_llm.connect(skein_llm.Connection("openai", "gpt-5", api_key="..."))


async def main() -> None:
    async with Agent(model, ".", tools=[tool(stock, reads_only=True)]) as agent:
        async for record in agent.stream("How many nuts are left?", operation="general"):
            print(record.seq, type(record).__name__, repr(getattr(record, "text", ""))[:60])
        print(agent.result().receipt)


asyncio.run(main())
