"""Writes the report, as one HTML file that makes no network requests."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from jinja2 import Template
from markupsafe import Markup

from dbt_obs_dagster.answers.report.gather import gather
from dbt_obs_dagster.answers.report.rows import seconds
from dbt_obs_dagster.archive.files import open_location
from dbt_obs_dagster.costs.rules.totals import NO_DOMAIN
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import ReadOnlyStore, read_store

_ASSETS = Path(__file__).parent / "assets"
# The scripts in load order. Until `app` has started, each may use only those before it.
_SCRIPTS = (
    "dom",
    "format",
    "status",
    "model",
    "route",
    "place",
    "table",
    "money",
    "readout",
    "charts",
    "gantt",
    "zoom",
    "lineage",
    "columns",
    "trouble",
    "overview",
    "monitors",
    "runs",
    "models",
    "node",
    "tests",
    "reuse",
    "cost",
    "reliability",
    "app",
)


@dataclass(frozen=True)
class WrittenReport:
    location: str
    size_bytes: int


def write_report(
    settings: Settings,
    output: Path | None = None,
    attempt_ids: Sequence[str] = (),
    cost_days: int | None = None,
    store: ReadOnlyStore | None = None,
) -> WrittenReport:
    now = datetime.now(UTC)
    data: dict[str, object] = {
        "now": seconds(now),
        "noDomain": NO_DOMAIN,
        "currency": settings.costs.currency,
        "runUrl": f"{settings.ui_url.rstrip('/')}/runs/",
        "scopes": [],
    }
    with suppress(EmptyStoreError), (store or read_store(settings)).reader() as reader:
        data |= gather(settings, reader, now, attempt_ids, cost_days)
    page = _render(data)
    if output and output.is_dir():
        output /= "report.html"
    location = str(output or settings.report_location)
    path = open_location(location)
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page)
    return WrittenReport(location, len(page))


def _render(data: Mapping[str, object]) -> bytes:
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    style = _read("report.css")
    # Every `<` is escaped, so that nothing in the data can close the element that holds it.
    payload = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    page = Template(_read("page.html"), autoescape=True).render(
        policy=f"default-src 'none'; img-src data:; script-src {_hash(script)}; "
        f"style-src {_hash(style)}",
        style=Markup(style),
        payload=Markup(payload),
        script=Markup(script),
    )
    return page.encode()


def _read(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
