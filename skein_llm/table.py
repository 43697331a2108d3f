"""Prices, limits and abilities of models, from LiteLLM's table but without its slow import."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from skein_core.events import Usage
from skein_core.tape.messages import Json
from skein_llm.connection import Connection

_FILE = "model_prices_and_context_window_backup.json"
_LONG_INPUT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


def table_entry(connection: Connection) -> Json:
    """What the table says of the model, under LiteLLM's names. Empty where it does not know it."""
    # Somebody's own server has its own limits, whatever its model is called.
    if connection.local or (connection.plain and connection.transport == "direct"):
        return {}
    return _look_up(connection.prefix, connection.name)


def price(connection: Connection, usage: Usage) -> float | None:
    """Dollars at the provider's list price, or None if that or the usage is unknown."""
    entry = table_entry(connection)
    if connection.plain or entry.get("litellm_provider") != connection.prefix or not usage.input:
        return None
    # Past some length of input, every token of the call costs more.
    steps = [(int(found[2]), found[1]) for found in map(_LONG_INPUT.fullmatch, entry) if found]
    _, suffix = max((step for step in steps if usage.input > step[0] * 1000), default=(0, ""))

    def rate(name: str) -> float | None:
        return entry.get(name + suffix, entry.get(name))

    fresh, output = rate("input_cost_per_token"), rate("output_cost_per_token")
    if fresh is None or output is None:
        return None
    return (
        (usage.input - usage.cached - usage.cache_written) * fresh
        + usage.cached * (rate("cache_read_input_token_cost") or fresh)
        + usage.cache_written * (rate("cache_creation_input_token_cost") or fresh)
        + usage.output * output
    )


@cache
def _look_up(prefix: str, name: str) -> Json:
    package = find_spec("litellm")
    assert package and package.origin
    text = Path(package.origin).with_name(_FILE).read_bytes()
    table = msgspec.json.decode(text, type=dict[str, msgspec.Raw])  # only one entry is decoded
    entry = table.get(f"{prefix}/{name}") or table.get(name)
    return msgspec.json.decode(entry, type=Json) if entry else {}
