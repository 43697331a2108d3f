"""Skein's runtime: an agent that carries out the core's effects in a real workspace."""

from importlib import import_module
from typing import TYPE_CHECKING

from skein_core.events import Attempts
from skein_runtime.agent import Agent
from skein_runtime.driver import User
from skein_runtime.errors import SkeinError
from skein_runtime.live import ChildAtWork, Fragment, Retrying, Saving
from skein_runtime.model import Model, ModelError, ModelInfo
from skein_runtime.result import FileDiff, Result
from skein_runtime.scripted import ScriptedModel, call
from skein_runtime.shell.output import plain, visible
from skein_runtime.store.sessions import load
from skein_runtime.tools.custom import tool

if TYPE_CHECKING:
    from skein_runtime.dialogue.slash import Dialogue, Response
    from skein_runtime.verification import verify

__all__ = [
    "Agent",
    "Attempts",
    "ChildAtWork",
    "Dialogue",
    "FileDiff",
    "Fragment",
    "Model",
    "ModelError",
    "ModelInfo",
    "Response",
    "Result",
    "Retrying",
    "Saving",
    "ScriptedModel",
    "SkeinError",
    "User",
    "call",
    "load",
    "plain",
    "tool",
    "verify",
    "visible",
]
# `skein run` starts faster without these.
_IMPORTED_ON_USE = {
    "Dialogue": "dialogue.slash",
    "Response": "dialogue.slash",
    "verify": "verification",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)
