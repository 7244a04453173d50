"""Passes an ordinary hour's gain by what the detector foresaw, as it is too slow to ask each hour.

Any gain that is more than half way to an edge of its range is still for the detector to judge.
"""

from math import ceil, floor
from zlib import crc32

from dbt_obs_dagster.monitors.rules.detector.calendar import HOUR
from dbt_obs_dagster.monitors.rules.tables.history import Forecast
from dbt_obs_dagster.monitors.rules.verdicts import Verdict

_OFF_THE_HOUR = 0.1 * HOUR


def forecast_of(verdict: Verdict, at: float, node_id: str) -> Forecast | None:
    if verdict.low is None or verdict.high is None or not verdict.usual or not verdict.ahead:
        return None
    # The tables take turns, so that no one `record` has to judge them all.
    hours = (crc32(node_id.encode()) - round(at / HOUR) - 1) % (len(verdict.ahead) + 1)
    return Forecast(at, verdict.low, verdict.high, (verdict.usual, *verdict.ahead[:hours]))


def foreseen(forecast: Forecast, since: float, at: float, gain: float) -> Verdict | None:
    hours = round((at - forecast.at) / HOUR)
    off = max(abs(at - forecast.at - hours * HOUR), abs(at - since - HOUR))
    if off > _OFF_THE_HOUR or not 0 < hours < len(forecast.usuals):
        return None
    then, usual = forecast.usuals[0], forecast.usuals[hours] * (at - since) / HOUR
    # A busier hour varies less for its size.
    scale = min(usual / then, (usual / then) ** 0.5)
    below, above = scale * (then - forecast.low), scale * (forecast.high - then)
    if not usual - below / 2 < gain < usual + above / 2:
        return None
    return Verdict(gain, floor(usual - below + 1e-6), ceil(usual + above - 1e-6), usual)
