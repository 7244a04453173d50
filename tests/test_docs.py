"""What the docs link to and name exists."""

import re
from functools import cache

import pytest

from tests.support.workspace import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
PACKAGE = REPOSITORY / "dbt_obs_dagster"
# Files of the reader's own project.
EXAMPLES = {"models/orders.sql", "NAME.sql"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@cache
def source_files():
    folders = (PACKAGE, *(REPOSITORY / name for name in ("tests", "benchmarks", "dbt_project")))
    return [path for folder in folders for kind in ("*.py", "*.sql") for path in folder.rglob(kind)]


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@each_page
def test_named_source_files_exist(page):
    """A page may leave out the folders that its context gives."""
    named = set(re.findall(r"`([\w./-]+\.(?:py|sql))`", prose(page))) - EXAMPLES
    assert [name for name in named if not any(p.match(name) for p in source_files())] == []
