"""Checkpoints of the workspace, and what rests on them: undo, fork and blame."""
