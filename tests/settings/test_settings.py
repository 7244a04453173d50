from datetime import UTC, datetime

import pytest

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings import load_settings


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "dbt_obs.yml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(path)

    return load


def test_paths_are_relative_to_the_file(load, tmp_path):
    settings = load("project_dir: shop\nsources:\n  raw.ads: {path: in, load: true}")
    assert settings.project_dir == tmp_path / "shop"
    assert settings.archive_location == str(tmp_path / ".dbt_obs" / "archive")
    assert (settings.sources["raw.ads"].path, settings.sources["raw.ads"].load) == (
        str(tmp_path / "in"),
        "append",
    )
    assert load("project_dir: a\narchive: s3://b/c").archive_location == "s3://b/c"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = "project_dir: café\ndomains:\n  finance:\n  growth: {}\nslack:\n"
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("projet_dir: a", "unknown setting 'projet_dir'. Did you mean 'project_dir'?"),
        ("domains: {finance: {chanels: []}}", "Did you mean 'channels'?"),
        ("schedules: {hourly: {corn: x}}", "'schedules.hourly.corn'. Did you mean 'cron'?"),
        ("schedules: {hourly: {cron: 61 * * * *}}", "is not a cron schedule"),
        ("schedules: {hourly: {cron: 0 0 31 2 *}}", "is not a cron schedule"),
        ("timezone: Europe/Berln", "Did you mean 'Europe/Berlin'?"),
        ("domains: [hourly]", "is a deployment tag"),
        ("domains:\n  a:\n    channels:\n      - #a", "in quotes"),
        ("target: a\ntarget: b", "line 2: not valid YAML: 'target' is given twice"),
        ("a:\n\tb: c", "line 2: not valid YAML"),
        ("- a", "must hold `key: value` lines"),
        ("", "project_dir is required"),
        (b"project_dir: caf\xe9\n", "UTF-8"),
    ],
)
def test_a_mistake_gets_the_file_and_the_cause(load, content, message):
    with pytest.raises(InputError) as refused:
        load(content)
    assert "dbt_obs.yml" in str(refused.value)
    assert message in str(refused.value)


def test_a_misplaced_secret_is_not_repeated(load):
    with pytest.raises(InputError) as refused:
        load("project_dir: a\nslack: {token: xoxb-12345}")
    assert "xoxb" not in str(refused.value)


def test_a_deadline_follows_the_schedule_across_a_weekend_and_a_clock_change(load):
    settings = load(
        "project_dir: a\ntimezone: Europe/Berlin\n"
        "schedules: {nightly: {cron: 0 6 * * 1-5, grace_minutes: 30}}"
    )
    friday = datetime(2026, 3, 27, 5, 10, tzinfo=UTC)
    assert settings.timetable("nightly").due_after(friday) == datetime(
        2026, 3, 30, 4, 30, tzinfo=UTC
    )
