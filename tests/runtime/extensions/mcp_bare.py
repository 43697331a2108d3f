"""An older MCP server, with no SDK: quick to start, and free to misbehave.

It stays when its input ends. The JSON file that it is given holds `tools`, and these habits:

    instructions   what it says as it is initialized
    results        by a tool's name, the result of calling it
    later          the tools that it announces once one is called
    strict         it exits on a method that it does not know
"""

import json
import os
import sys
import time
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def called(name, arguments):
    if name == "die":
        sys.exit("out of cheese")
    if habits.get("later"):
        habits["tools"], habits["later"] = habits["later"], None
        send(method="notifications/tools/list_changed")
    text = f"{name} {os.getpid()} {json.dumps(arguments) if arguments else ''}"
    return habits.get("results", {}).get(name, {"content": [{"type": "text", "text": text}]})


habits = json.loads(Path(sys.argv[1]).read_text())
print("Starting up...", flush=True)
for request in map(json.loads, sys.stdin):
    match request["method"]:
        case "initialize":
            about = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": "later" in habits}},
                "serverInfo": {"name": "bare", "version": "1"},
                "instructions": habits.get("instructions", ""),
            }
            send(id=request["id"], result=about)
        case "tools/list":
            send(id=request["id"], result={"tools": habits["tools"]})
        case "tools/call":
            wanted = request["params"]
            send(id=request["id"], result=called(wanted["name"], wanted.get("arguments")))
        case method if "id" in request:
            if habits.get("strict"):
                sys.exit(f"{method} is no request")
            send(id=request["id"], error={"code": -32601, "message": "unknown method"})
time.sleep(float(os.environ.get("LINGER", 0)))
