"""Regular expressions that take time in proportion to the text, whatever a model writes."""

from collections.abc import Callable


def linear_regex(pattern: str) -> Callable[[str], bool] | None:
    """A test for whether a text holds a match, in ripgrep's dialect.

    None for a pattern that is malformed, huge, or needs look-around or a back-reference.
    """
    # Python's `re` backtracks. This is Rust's `regex`, which is installed with pydantic anyway.
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except (SchemaError, UnicodeError):
        return None
