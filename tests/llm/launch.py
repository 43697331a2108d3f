"""Asks a model once in a fresh process, and prints the ports reached and the heavy imports."""

import json
import sys

import anyio

from skein_llm import Connection, connect
from tests.llm.wire import tape


async def main(url, transport):
    ports = set()
    sys.addaudithook(lambda name, args: name == "socket.connect" and ports.add(args[1][1]))
    model = connect(Connection("custom", "mock", url, transport=transport, max_tokens=1))
    assert not {"httpx", "httpx2", "litellm"} & sys.modules.keys()
    await model.info()
    await model.reply(tape(), lambda _: None)
    await model.aclose()
    print(
        json.dumps(
            [sorted(ports), sorted({"click", "httpx", "litellm", "rich"} & sys.modules.keys())]
        )
    )


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
