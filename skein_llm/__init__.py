"""Providers: a tape goes out as a request, and a stream comes back as a reply."""

from skein_llm.connection import Connection
from skein_llm.model import connect

__all__ = ["Connection", "connect"]
