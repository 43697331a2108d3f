"""Deciding what needs the user's approval. Start at `policy.py`."""
