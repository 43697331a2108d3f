"""The full-screen interface: a view of a session's records, with no agent logic of its own."""

from skein_tui.account import Account, Login, Provider
from skein_tui.terminal import show

__all__ = ["Account", "Login", "Provider", "show"]
