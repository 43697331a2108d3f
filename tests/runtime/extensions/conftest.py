import json
import sys
from pathlib import Path

import pytest


@pytest.fixture
def configure(home):
    def write(path=home / "config/mcp.json", **servers):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"mcpServers": servers}))

    return write


@pytest.fixture
def bare(tmp_path):
    def entry(*names, schema=None, tools=(), **habits):
        """`habits` are those that mcp_bare.py lists."""
        named = ({"name": name, "inputSchema": schema or {"type": "object"}} for name in names)
        path = tmp_path / f"tools-{len(list(tmp_path.iterdir()))}.json"
        path.write_text(json.dumps({"tools": [*named, *tools]} | habits))
        script = str(Path(__file__).with_name("mcp_bare.py"))
        return {"command": sys.executable, "args": ["-S", script, str(path)]}

    return entry
