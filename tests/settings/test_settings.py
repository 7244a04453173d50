from datetime import UTC, datetime

import pytest

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings import load_settings, with_overrides
from dbt_obs_dagster.settings.sections.dbt_vars import vars_at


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


WEEKLY = "project_dir: a\nschedules: {weekly: {cron: '@weekly'}}\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("schedules: {nighly: {cron: '@daily'}}", "Did you mean 'nightly'?"),
        ("schedules: {weekly: {vars: {a: 1}}}", "schedules.weekly.cron: Field required"),
        ("schedules: {weekly: {cron: '@weekly', selcet: a}}", "Did you mean 'select'?"),
        ("schedules: {every-15m: {cron: '@hourly'}}", "cannot name a cadence's job"),
        ("schedules: {external: {cron: '@hourly'}}", "cannot name a cadence's job"),
        ("schedules: {hourly: {exclude: a}}", "exclude narrows select"),
        (WEEKLY + "domains: [weekly]", "is a deployment tag"),
        (WEEKLY + "lanes: {weekly: {select: a, cron: '@daily'}}", "already names a cadence"),
        (WEEKLY + "default_cadence: weakly", "Did you mean 'weekly'?"),
        ("default_domain: finanse\ndomains: [finance]", "Did you mean 'finance'?"),
        ("var: {a: 1}", "Did you mean 'vars'?"),
        ("vars: {days:7}", "a space is needed after the colon"),
        ("vars: {day: '{{ schedule_time }}'}", "Did you mean 'scheduled_time'?"),
        ("vars: {day: '{{ scheduled_time.dat() }}'}", "the var day cannot be rendered"),
        ("projects: {a: a, b: {target: x}}", "projects.b needs project_dir"),
        ("projects: {a: a, b: {project_dir: b, archive: x}}", "projects.b cannot set 'archive'"),
        ("projects: {a: a, b: {project_dir: b, threads: 0}}", "projects.b.threads"),
        ("projects: {a: a, b-c: b}", "cannot start the names of jobs"),
        ("projects: {a: a, b: b}\nselector: x", "move it under that one"),
        (
            "project_dir: a\nschedules: {b_all: {cron: '@daily'}}\nprojects: {b: b}",
            "two projects would have a job named b_all",
        ),
    ],
)
def test_a_mistake_in_cadences_vars_or_projects_gets_its_cause(load, content, message):
    with pytest.raises(InputError, match=r"dbt_obs\.yml") as refused:
        load(content)
    assert message in str(refused.value)


def test_a_rare_cadence_gets_the_longer_grace_and_can_have_an_sla(load):
    settings = load(
        "project_dir: a\nsla_minutes: {weekly: 5}\n"
        "schedules: {weekly: {cron: '@weekly'}, 15min: {cron: '*/15 * * * *'}}"
    )
    assert [settings.timetable(job).grace_minutes for job in ("weekly", "15min")] == [240, 60]


def test_only_vars_that_use_the_scheduled_time_are_rendered():
    given = {
        "days": 7,
        "window": ["{{ (scheduled_time - timedelta(days=1)).date() }}", "{{ scheduled_time }}"],
        "table": "{{ ref('orders') }}",
    }
    assert vars_at(given, datetime(2026, 3, 1, 6, tzinfo=UTC)) == given | {
        "window": ["2026-02-28", "2026-03-01 06:00:00+00:00"]
    }


def test_each_project_inherits_from_the_top_and_shares_its_state(load, tmp_path):
    settings = load(
        """
        target: prod
        vars: {region: emea, days: 1}
        schedules: {hourly: {grace_minutes: 5}}
        projects:
          core: core
          ads: {project_dir: ads, vars: {days: 2}, schedules: {hourly: {cron: 5 * * * *}}}
        """
    )
    core, ads = with_overrides(settings, {"DBT_THREADS": "3"}).projects
    assert (core.dagster_name("all"), ads.project_dir) == ("core_all", tmp_path / "ads")
    assert (ads.target, ads.threads, ads.vars) == ("prod", 3, {"region": "emea", "days": 2})
    assert (ads.timetable("hourly").cron, ads.timetable("hourly").grace_minutes) == ("5 * * * *", 5)
    assert ads.deployment.project_dir == core.project_dir
    assert ads.archive_location == core.archive_location


def test_the_only_project_and_the_one_at_the_top_keep_their_names(load):
    def names(content):
        return [own.dagster_name("all") for own in load(content).projects]

    assert names("projects: {core: core}") == ["all"]
    assert names("project_dir: core\nprojects: [../ads]") == ["all", "ads_all"]
