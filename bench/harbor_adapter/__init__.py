"""Skein as an agent for Harbor. It runs in Harbor's own Python, and imports nothing of Skein's."""
