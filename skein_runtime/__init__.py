"""Skein's runtime: an agent that carries out the core's effects in a real workspace."""

from skein_core.events import Attempts
from skein_runtime.agent import Agent
from skein_runtime.driver import User
from skein_runtime.errors import SkeinError
from skein_runtime.live import Fragment, Retrying
from skein_runtime.model import Model, ModelError, ModelInfo
from skein_runtime.result import Result
from skein_runtime.scripted import ScriptedModel, call
from skein_runtime.store.sessions import load
from skein_runtime.tools.custom import tool

__all__ = [
    "Agent",
    "Attempts",
    "Fragment",
    "Model",
    "ModelError",
    "ModelInfo",
    "Result",
    "Retrying",
    "ScriptedModel",
    "SkeinError",
    "User",
    "call",
    "load",
    "tool",
]
