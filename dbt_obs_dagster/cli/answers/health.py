"""The commands status and why."""

from typing import Annotated

import typer
from msgspec.structs import asdict

from dbt_obs_dagster.answers.health import read_health, shown_together
from dbt_obs_dagster.answers.on_call import active_mutes
from dbt_obs_dagster.answers.status import status_of
from dbt_obs_dagster.answers.why import why as answer_for
from dbt_obs_dagster.answers.why_data import data_answer
from dbt_obs_dagster.archive.health import ArchiveHealth
from dbt_obs_dagster.cli.answers.health_text import print_answer, print_status
from dbt_obs_dagster.cli.oncall.text import print_mutes
from dbt_obs_dagster.cli.output import AsJson, Project, Target, print_json, say
from dbt_obs_dagster.cli.state import recorded_settings, warn_of_archive
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.monitors.listing import anomalies_in
from dbt_obs_dagster.settings.projects import recorded_name


def status(
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if something is failing or overdue.")
    ] = False,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings = recorded_settings()
    try:
        health = read_health(settings, recorded_name(settings, project), target)
    except EmptyStoreError:
        warn_of_archive(settings)
        raise
    chosen, archive = health.targets, health.archive
    shown = shown_together(chosen)
    found, keys = status_of(*shown), [own.scope for own in shown]
    damage = ArchiveHealth.of(archive) if archive else None
    anomalies = anomalies_in(archive, keys) if archive else None
    mutes = active_mutes(archive, keys) if archive else None
    if as_json:
        listed = None if anomalies is None else [anomaly.as_json() for anomaly in anomalies]
        more = {"archive": damage, "anomalies": listed, "mutes": mutes, "left_out": health.left_out}
        print_json(asdict(found) | more)
    else:
        titles = [target_health.title for target_health in shown]
        others = [t.title for t in chosen if t.title not in titles]
        print_status(found, "; ".join(titles), others, anomalies or ())
        print_mutes(mutes)
        warnings = [f"Left out: {part}" for part in health.left_out]
        if warnings := warnings + (damage.warnings() if damage else []):
            say("", *warnings)
    raise typer.Exit(int(check and not found.healthy))


def why(
    model: Annotated[str, typer.Argument(help="A model, test, source or other node, or its file.")],
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings = recorded_settings()
    health = read_health(settings, recorded_name(settings, project), target)
    answer = answer_for(settings, health, model)
    data = data_answer(health, answer)
    if as_json:
        print_json(asdict(answer) | asdict(data))
    else:
        print_answer(answer, data, settings.costs.currency)
