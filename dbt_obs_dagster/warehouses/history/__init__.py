"""Reading a warehouse's query history. Arrow is imported only once there is history to read."""

from dbt_obs_dagster.warehouses.history.sources import Probe, has_history, history_probes

__all__ = ["Probe", "has_history", "history_probes"]
