"""Using LiteLLM with no download, `.env` or banner, and without leaving a setting changed."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# LiteLLM reads these while it loads. Without them it fetches tables and loads a `.env`.
OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}

# Attributes to set on `litellm` after the import. Only the owner of the process may add any.
settings: dict[str, object] = {}

_lock = threading.Lock()
_banner_values: list[object] = []  # what each running request found; the first is the program's


@cache
def import_litellm() -> Any:
    with _lock:
        added = {name: value for name, value in OFFLINE.items() if name not in os.environ}
        thresholds = gc.get_threshold()
        os.environ.update(added)
        gc.set_threshold(100_000)  # the import makes no garbage, and looking for it takes a second
        try:
            import litellm
            from litellm.anthropic_beta_headers_manager import get_unsupported_headers

            # Loads the bundled table of headers, which the first request would otherwise fetch.
            get_unsupported_headers("anthropic")
        finally:
            gc.set_threshold(*thresholds)
            for name in added:
                os.environ.pop(name, None)
    for name, value in settings.items():
        setattr(litellm, name, value)
    return litellm


@contextmanager
def without_banner(litellm: Any) -> Iterator[None]:
    """LiteLLM prints a banner for each error, and has only a global switch against that.

    The switch gets the program's value back as soon as the last running request has ended.
    """
    with _lock:
        _banner_values.append(litellm.suppress_debug_info)
        litellm.suppress_debug_info = True
    try:
        yield
    finally:
        with _lock:
            litellm.suppress_debug_info = _banner_values.pop()
