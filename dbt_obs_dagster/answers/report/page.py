"""The report as one HTML file, which asks the network for nothing."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
from jinja2 import Template
from markupsafe import Markup

_ASSETS = Path(__file__).parent / "assets"
# Each uses only those before it, until `app` has started.
_SCRIPTS = (
    "dom",
    "format",
    "status",
    "model",
    "route",
    "table",
    "charts",
    "gantt",
    "lineage",
    "overview",
    "runs",
    "models",
    "node",
    "tests",
    "cost",
    "app",
)


def render(data: Mapping[str, object]) -> bytes:
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS)])
    style = _read("report.css")
    # With no `<` in it, nothing in the data can end its element.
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
