from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from dbt_obs_dagster.costs.rules.comparison import compare
from dbt_obs_dagster.costs.rules.spans import HOUR, Span, next_step_hours
from dbt_obs_dagster.costs.rules.totals import Total
from dbt_obs_dagster.domain.text import amount
from dbt_obs_dagster.settings.sections.costs import Costs
from dbt_obs_dagster.warehouses.snowflake.credits import credits_per_hour


@pytest.mark.parametrize(
    "sizes",
    [
        "X-Small Small Medium Large X-Large 2X-Large 3X-Large 4X-Large 5X-Large 6X-Large",
        "XSMALL SMALL MEDIUM LARGE XLARGE XXLARGE XXXLARGE X4LARGE X5LARGE X6LARGE",
    ],
)
def test_credits_double_with_each_size(sizes):
    assert list(map(credits_per_hour, sizes.split())) == [2**step for step in range(10)]


@pytest.mark.parametrize("size", ["", "7X-Large", "Adaptive", "xx-small"])
def test_other_sizes_are_unknown(size):
    assert credits_per_hour(size) is None


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0, "0.00"), (0.3, "0.30"), (0.0000596046, "0.0000596"), (1234.567, "1,234.57")],
)
def test_amounts(value, shown):
    assert amount(value) == shown


@given(st.floats(1e-12, 1e12))
def test_a_shown_amount_is_within_a_percent_and_never_zero(value):
    assert float(amount(value).replace(",", "")) == pytest.approx(value, rel=0.01, abs=0)


FREE = Total(cost=0.0, query_count=1, methods=frozenset(["no_warehouse"]))
UNKNOWN = Total(query_count=1, unknown_cost_count=1)
METERED = Total(cost=2.0, query_count=1, methods=frozenset(["metered"]))
ESTIMATED = Total(cost=0.5, query_count=1, methods=frozenset(["estimated"]))


@pytest.mark.parametrize(
    ("parts", "cost", "method"),
    [
        ([], None, None),
        ([FREE], 0, "no_warehouse"),
        ([FREE, UNKNOWN], None, None),
        ([FREE, UNKNOWN, METERED], 2, "metered"),
        ([METERED, ESTIMATED], 2.5, "mixed"),
    ],
)
def test_a_total_is_what_is_known(parts, cost, method):
    assert (Total.of(parts).cost, Total.of(parts).method) == (cost, method)


@given(*[st.lists(st.sampled_from([FREE, UNKNOWN, METERED, ESTIMATED]))] * 2)
def test_a_total_of_totals_is_the_total_of_their_parts(some, others):
    assert Total.of([Total.of(some), Total.of(others)]) == Total.of(some + others)


def test_list_prices_are_only_in_dollars():
    assert Costs().prices["tib_price"] == 6.25
    assert Costs(currency="EUR").prices["tib_price"] is None
    assert Costs(bigquery={"tib_price": 0}).prices["tib_price"] == 0


@pytest.mark.parametrize(
    "costs",
    [
        {"hourly_rate": -1},
        {"snowflake": {"credit_price": float("nan")}},
        {"snowflake": {"account_usage": "a.b; drop table c"}},
        {"snowflake": {"account_usage": "a.b--"}},
        {"bigquery": {"jobs": "a.b where false"}},
    ],
)
def test_bad_settings_are_refused(costs):
    with pytest.raises(ValidationError):
        Costs(**costs)


@pytest.mark.parametrize(
    ("hours", "rows", "next_hours"),
    [(12, 120_000, 5), (12, 0, 96), (12, 9_000_000, 1), (1, 20_000, 12), (2, 100_000, 1)],
)
def test_a_step_is_sized_by_the_last_unless_that_was_short_and_fitted(hours, rows, next_hours):
    start = datetime(2026, 3, 1, tzinfo=UTC)
    assert next_step_hours(12, Span(start, start + hours * HOUR), rows) == next_hours


_COSTS = st.dictionaries(st.sampled_from("abcdefgh"), st.integers(0, 99), min_size=1)


@given(_COSTS, _COSTS)
def test_the_drivers_and_the_rest_add_up_to_the_change(now, before):
    found = compare(*({key: Total(cost) for key, cost in side.items()} for side in (now, before)))
    changes = [driver.change for driver in found.drivers]
    rest = found.rest.change if found.rest else 0
    assert sum(changes) + rest == sum(now.values()) - sum(before.values())
    assert changes == sorted(changes, key=abs, reverse=True)


def test_an_unknown_cost_drives_nothing_and_with_no_rate_time_is_compared():
    unknown = Total(execution_s=30, query_count=1, unknown_cost_count=1)
    found = compare({"a": Total(3), "b": unknown}, {"a": Total(2), "b": Total(5), "c": Total(4)})
    assert [(driver.key, driver.change) for driver in found.drivers] == [("c", -4), ("a", 1)]
    timed = compare({"b": unknown}, {"b": Total(execution_s=20)})
    assert timed.words("USD") == "up 50% from 20 s executing"
    assert compare({"b": unknown}, {}) is None
