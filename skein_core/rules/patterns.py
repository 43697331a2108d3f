"""Regular expressions that take time in proportion to the text, whatever a model writes."""

import re
from collections.abc import Callable

# Python's spellings that Rust lacks. Other escapes and counts are matched only to be passed over.
_PYTHONS = re.compile(r"\\[pPxub]\{[^}]*\}|\\.|\{\d+,?\d*\}|\{,(?=\d+\})|\{")
_IN_RUST = {r"\Z": r"\z", "{,": "{0,", "{": r"\{"}


def linear_regex(pattern: str) -> Callable[[str], bool] | None:
    """A test for whether a text holds a match, in ripgrep's dialect.

    None for a pattern that is malformed, huge, or needs look-around or a back-reference.
    """
    # Python's `re` backtracks. This is Rust's `regex`, which is installed with pydantic anyway.
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    pattern = _PYTHONS.sub(lambda found: _IN_RUST.get(found[0], found[0]), pattern)
    try:
        schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except (SchemaError, UnicodeError):
        return None
