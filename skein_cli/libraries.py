"""Settings of other libraries that make the command line quick and quiet.

They hold for the whole process, so Skein as a library leaves them to the program that embeds it.
"""

import logging
import sys
import warnings

from skein_llm import litellm_setup

# Slow to import and never used: httpx's own command line, and HTTP/2 in Skein's client.
_UNUSED_MODULES = ("httpx._main", "httpcore2._async.http2", "httpcore2._sync.http2")


def configure() -> None:
    for name in _UNUSED_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    for name in ("mcp", "client"):  # the mcp package's loggers, which would write to the screen
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    logging.getLogger("LiteLLM").disabled = True
    warnings.filterwarnings("ignore", module="litellm|pydantic")
    litellm_setup.settings.update(
        disable_token_counter=True,  # or it loads a tokenizer where a reply has no usage
        disable_aiohttp_transport=True,  # whose sessions complain at exit
    )
