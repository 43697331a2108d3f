from typing import Optional

import pytest
from attrs import frozen

from skein_core.arguments import ArgumentError, read, schema


@frozen
class Row:
    size: int | None
    title: str = "untitled"


@frozen
class Query:
    name: str
    plain: int | None
    turned: None | str  # noqa: RUF036
    old_style: Optional[list[int]]  # noqa: UP045
    limit: int | None = 10
    rows: tuple[Row, ...] = ()


def test_null_is_none_wherever_the_type_allows_it_and_the_default_elsewhere():
    nulls = dict.fromkeys(["plain", "turned", "old_style", "limit"])
    values = {"name": "a", **nulls, "rows": [{"size": None, "title": None}]}
    assert read(values, Query) == Query("a", None, None, None, None, (Row(None),))


def test_what_may_be_none_need_not_be_sent_since_the_schema_cannot_say_null():
    assert schema(Query)["required"] == ["name"]
    assert read({"name": "a", "plain": "5"}, Query) == Query("a", 5, None, None, 10)


@pytest.mark.parametrize("values", [{"name": None}, {"name": "a", "plain": "x"}])
def test_a_missing_or_wrong_value_is_still_refused(values):
    with pytest.raises(ArgumentError, match=rf"arguments\.{[*values][-1]}"):
        read(values, Query)
