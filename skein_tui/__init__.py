"""The full-screen interface: a view of a session's records. It has no Python interface."""

__all__: list[str] = []
