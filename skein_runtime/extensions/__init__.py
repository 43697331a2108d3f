"""Project instructions, skills and MCP servers. Start at `loader.py`."""
