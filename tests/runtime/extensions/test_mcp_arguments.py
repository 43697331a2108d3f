import pytest

from skein_runtime.extensions.mcp_arguments import mended

LIST, OBJECT, TEXT = {"type": "array"}, {"type": "object"}, {"type": "string"}
DEFINED = {"Row": {"properties": {"tags": LIST, "note": TEXT}}, "Loop": {"$ref": "#/$defs/Loop"}}
ROW = {"$ref": "#/$defs/Row"}


def sent(value, schema):
    return mended({"a": value}, {"properties": {"a": schema}, "$defs": DEFINED})["a"]


@pytest.mark.parametrize(
    ("schema", "value", "wanted"),
    [
        (LIST, ' [1, "b"]\r\n', [1, "b"]),
        (OBJECT, '{"b": "[]"}', {"b": "[]"}),
        ({"type": ["array", "null"]}, "[]", []),
        ({"anyOf": [LIST, {"type": "null"}]}, "[1]", [1]),
        (ROW, '{"tags": "[1]", "note": "[1]"}', {"tags": [1], "note": "[1]"}),
        (LIST | {"items": ROW}, ['{"tags": []}', {"tags": "[2]"}], [{"tags": []}, {"tags": [2]}]),
        (LIST | {"prefixItems": [TEXT], "items": LIST}, ["[]", "[]"], ["[]", []]),
        (OBJECT | {"additionalProperties": LIST}, {"b": "[]"}, {"b": []}),
    ],
)
def test_json_text_becomes_the_list_or_object_that_the_schema_wants(schema, value, wanted):
    assert sent(value, schema) == wanted


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        *((schema, "[1]") for schema in (TEXT, OBJECT, {}, True, None, {"anyOf": 3}, {"type": {}})),
        ({"anyOf": [LIST, TEXT]}, "[1]"),
        ({"anyOf": [LIST, {"enum": ["[1]"]}]}, "[1]"),
        ({"$ref": "#/$defs/Loop"}, "[1]"),
        ({"$ref": "#/$defs/Missing/x"}, "[1]"),
        *((LIST, value) for value in ("[1", "5", "", "[NaN]", "\ud800")),
        pytest.param(LIST, "[" * 100_000, id="deep"),
    ],
)
def test_all_else_goes_to_the_server_as_it_is(schema, value):
    assert sent(value, schema) == value
