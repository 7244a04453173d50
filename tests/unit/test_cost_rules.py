import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from dbt_obs_dagster.domain.credits import credits_per_hour
from dbt_obs_dagster.domain.money import amount
from dbt_obs_dagster.settings.costs import Costs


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
