"""Text, tables and links in the forms that Dagster draws. Users' text stays text in them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from dbt_obs_dagster.settings import Settings

# An underscore within a word is no markup, so most names stay as they are.
_MARKUP = re.compile(r"[\\`*\[\]<>~&|]|(?<![^\W_])_|_(?![^\W_])")


def paragraph(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def text_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> dg.TableMetadataValue:
    return dg.MetadataValue.table(
        [dg.TableRecord(dict(zip(titles, row, strict=True))) for row in rows],
        dg.TableSchema([dg.TableColumn(title) for title in titles]),
    )


def report_link(settings: Settings, route: str = "") -> dg.MetadataValue[Any]:
    """A browser follows no link from a web page to a file, so that is an address to copy."""
    if url := settings.report.url:
        return dg.MetadataValue.url(url.partition("#")[0] + route)
    location = settings.report_location
    address = location if "://" in location else Path(location).absolute().as_uri() + route
    return dg.MetadataValue.path(address)
