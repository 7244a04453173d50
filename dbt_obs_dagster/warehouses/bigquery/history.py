"""BigQuery's job history, as rows of `raw_queries`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.sections.costs import Costs
from dbt_obs_dagster.warehouses import history_columns as columns
from dbt_obs_dagster.warehouses.bigquery.warehouse import BINDING, BigQuery
from dbt_obs_dagster.warehouses.choose import warehouse_of
from dbt_obs_dagster.warehouses.history import Follow, Probe, QueryHistory, Source
from dbt_obs_dagster.warehouses.remote import OUR_TAG

_READS_ALL_JOBS = "resourceViewer"
# The views are partitioned by when a job was created, and a script may run for a day.
_LONGEST_JOB = timedelta(hours=25)
_COLUMNS = f"""job_id as query_id, parent_job_id as parent_query_id, user_email as user_name,
    statement_type, creation_time, start_time as started_at, end_time as finished_at,
    total_bytes_processed as bytes_scanned, total_bytes_billed, total_slot_ms, cache_hit, edition,
    nullif(nullif(reservation_id, ''), 'unreserved') as reservation_id,
    error_result.reason as error_reason,
    (select max(label.value) from unnest(labels) as label where label.key = 'dbt_invocation_id')
        as label_invocation_id,
    (select max(label.value) from unnest(labels) as label where label.key = 'app') as label_app,
    {columns.text_end_sql("query", "left")}, {columns.text_end_sql("query", "right")}"""


class Place(NamedTuple):
    """A project and region. Each has a job history of its own."""

    # None stands for the project that we sign in to.
    project: str | None
    region: str

    def view(self, name: str) -> str:
        parts = filter(None, (self.project, f"region-{self.region}"))
        return (
            "".join(f"`{part.replace('`', '')}`." for part in parts) + f"INFORMATION_SCHEMA.{name}"
        )

    def grant(self, role: str) -> str:
        return BINDING.format(self.project or "<project>", role)


def job_places(settings: Settings, store: Source, regions: dict[str, str]) -> list[Place]:
    """Where dbt's jobs run, and then where ours do.

    `regions` keeps the locations that had to be looked up, by project and dataset.
    """
    places = []
    for warehouse in _targets(settings):
        output = warehouse.output
        dataset = f"{output.get('database')}.{output.get('schema')}"
        region = output.get("location") or regions.get(dataset)
        if not region and (region := warehouse.region):
            regions[dataset] = region
        places.append(_place(output.get("execution_project") or output.get("database"), region))
    distinct = list(dict.fromkeys(places)) or [_place(None, store.region)]
    return distinct[:1] if settings.costs.bigquery.jobs else distinct


def _place(project: str | None, region: str | None) -> Place:
    return Place(project, (region or "us").lower().removeprefix("region-"))


def _targets(settings: Settings) -> Iterator[BigQuery]:
    profiles = [
        replace(Profile.of(project), chosen_target=target) if target else Profile.of(project)
        for project in settings.projects
        for target in dict.fromkeys([None, *(job.target for job in project.scheduled.values())])
    ]
    if settings.store.target:
        own = Profile.of(settings.deployment)
        profiles.append(replace(own, chosen_target=settings.store.target))
    for profile in profiles:
        # A target whose profile cannot be read here has run no job from here either.
        with suppress(InputError):
            warehouse = warehouse_of(profile, settings)
            if isinstance(warehouse, BigQuery) and warehouse.output:
                yield warehouse


def _project_jobs(settings: Settings, place: Place) -> str:
    if named := settings.costs.bigquery.jobs:
        return ".".join(f"`{part}`" for part in named.split("."))
    return place.view("JOBS_BY_PROJECT")


class BigQueryHistory(QueryHistory):
    _has_editions = False

    def collect(self, follow: Follow, now: datetime) -> None:
        for place in job_places(self._settings, self._source, self._notes.regions):
            self._has_editions = False
            self._collect(follow, place)
            self.warnings += self._price_warnings(self._settings.costs, place.region)

    def _collect(self, follow: Follow, place: Place) -> None:
        every, own = _project_jobs(self._settings, place), place.view("JOBS_BY_USER")
        if not follow("jobs_by_project", every, partial(self._jobs, every)):
            return
        grant = place.grant(_READS_ALL_JOBS)
        if follow("jobs_by_user", own, partial(self._jobs, own)):
            self.warnings.append(
                f"Neither {every} nor JOBS_BY_USER can be read, so costs are only what dbt "
                f"reported. To get every job: {grant} Or for this account's own: "
                f"{place.grant('user')}"
            )
        else:
            self.warnings.append(
                f"{every} cannot be read, so only this account's own jobs have costs. "
                f"To get the others: {grant}"
            )

    def probes(self) -> list[Probe]:
        recent = "creation_time > timestamp_sub(current_timestamp(), interval 1 minute)"
        places = job_places(self._settings, self._source, self._notes.regions)
        return [
            Probe(
                "job history" + (f" of {place.project} in {place.region}" if places[1:] else ""),
                f"select job_id from {_project_jobs(self._settings, place)} where {recent} limit 1",
                place.grant(_READS_ALL_JOBS),
            )
            for place in places
        ]

    def _jobs(self, relation: str, since: datetime, until: datetime) -> Iterator[pa.Table]:
        sql = f"""select {_COLUMNS} from {relation}
            where creation_time >= timestamp {columns.literal(since - _LONGEST_JOB)}
                and creation_time < timestamp {columns.literal(until)}
                and end_time >= timestamp {columns.literal(since)}
                and end_time < timestamp {columns.literal(until)}
                and job_type = 'QUERY' and state = 'DONE'"""
        for batch in columns.chunks(self._source.stream(sql)):
            self._has_editions |= batch["edition"].null_count < len(batch)
            yield _queries(batch)

    def _price_warnings(self, costs: Costs, region: str) -> list[str]:
        """Says so if jobs are priced at the list prices of another region."""
        given = costs.bigquery
        if self._has_editions:
            is_set = given.slot_hour_price is not None or bool(given.edition_prices)
            setting, is_right = "slot_hour_price", is_set or region == "us"
        else:
            setting, is_right = "tib_price", given.tib_price is not None or region in ("us", "eu")
        if is_right or not costs.has_list_prices:
            return []
        return [
            f"Jobs in {region} are priced at the list prices of the US multi-region, which may be "
            f"lower. Set `costs.bigquery.{setting}` to your own."
        ]


def _queries(batch: pa.RecordBatch) -> pa.Table:
    created, started, finished = (
        columns.epoch_ms(batch[name]) for name in ("creation_time", "started_at", "finished_at")
    )
    reason = columns.text(batch["error_reason"])
    # Cache hits and failures are free, though they may show NULL. A stopped job may be billed.
    cached = batch["cache_hit"].cast(pa.bool_()).fill_null(False)
    free = pc.or_(cached, pc.not_equal(reason, "stopped").fill_null(False))
    billed, slots = (columns.integers(batch[f"total_{n}"]) for n in ("bytes_billed", "slot_ms"))
    derived = {
        "status": pc.if_else(reason.is_null(), "success", "error"),
        "started_at": pc.coalesce(
            columns.times(batch["started_at"]), columns.times(batch["creation_time"])
        ),
        "is_ours": pc.equal(columns.text(batch["label_app"]), OUR_TAG).fill_null(False),
        "duration_s": columns.seconds(pc.subtract(finished, created)),
        "execution_s": columns.seconds(pc.subtract(finished, started)),
        "queued_s": columns.seconds(pc.subtract(started, created)),
        "bytes_billed": pc.if_else(free, billed.fill_null(0), billed),
        "slot_ms": pc.if_else(cached, slots.fill_null(0), slots),
    }
    return columns.with_derived(batch, derived)
