"""An older MCP server, with no SDK: quick to start, and free to misbehave.

It offers the tools in the JSON file that it is given, and stays when its input ends.
"""

import json
import os
import sys
import time
from pathlib import Path

print("Starting up...", flush=True)
for request in map(json.loads, sys.stdin):
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}
            answer = {"result": about | {"protocolVersion": "2025-06-18"}}
        case "tools/list":
            answer = {"result": {"tools": json.loads(Path(sys.argv[1]).read_text())}}
        case "tools/call" if request["params"]["name"] == "die":
            sys.exit("out of cheese")
        case "tools/call":
            text = f"{request['params']['name']} {os.getpid()}"
            answer = {"result": {"content": [{"type": "text", "text": text}]}}
        case _:
            answer = {"error": {"code": -32601, "message": "unknown method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
time.sleep(float(os.environ.get("LINGER", 0)))
