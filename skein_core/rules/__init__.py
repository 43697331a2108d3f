"""What the engine does next. Start at `decider.py`."""
