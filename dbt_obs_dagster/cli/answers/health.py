"""The commands status and why."""

from typing import Annotated

import typer
from msgspec.structs import asdict

from dbt_obs_dagster.answers.anomalies import anomalies_in, data_answer
from dbt_obs_dagster.answers.on_call import active_mutes
from dbt_obs_dagster.answers.status import status_of
from dbt_obs_dagster.answers.why import why as answer_for
from dbt_obs_dagster.cli.answers.health_text import print_answer, print_status
from dbt_obs_dagster.cli.oncall.text import print_mutes
from dbt_obs_dagster.cli.output import AsJson, Project, Target, print_json
from dbt_obs_dagster.cli.state import archive_health
from dbt_obs_dagster.cli.store_reading import settings_for_reading
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.domain.text import printable
from dbt_obs_dagster.settings.projects import recorded_name
from dbt_obs_dagster.store.marts.reading import choose, read_target_health, shown_together
from dbt_obs_dagster.store.store import read_store


def status(
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if something is failing or overdue.")
    ] = False,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings = settings_for_reading()
    project, health = recorded_name(settings, project), archive_health(settings)
    warnings = "\n".join(health.warnings()) if health else ""
    try:
        with read_store(settings).reader() as reader:
            chosen = choose(read_target_health(reader, settings), project, target)
    except EmptyStoreError as error:
        raise EmptyStoreError(warnings or str(error)) from None
    shown = shown_together(chosen)
    found = status_of(*shown)
    anomalies = anomalies_in(settings, [target_health.scope for target_health in shown])
    mutes = active_mutes(settings, [own.scope for own in shown]) if health else None
    if as_json:
        listed = None if anomalies is None else [anomaly.as_json() for anomaly in anomalies]
        print_json(asdict(found) | {"archive": health, "anomalies": listed, "mutes": mutes})
    else:
        titles = [target_health.title for target_health in shown]
        others = [t.title for t in chosen if t.title not in titles]
        print_status(found, "; ".join(titles), others, anomalies or ())
        print_mutes(mutes)
        if warnings:
            print(f"\n{printable(warnings)}")
    raise typer.Exit(int(check and not found.healthy))


def why(
    model: Annotated[str, typer.Argument(help="A model, test, source or other node, or its file.")],
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    settings = settings_for_reading()
    with read_store(settings).reader() as reader:
        answer = answer_for(settings, reader, model, recorded_name(settings, project), target)
    data = data_answer(settings, answer)
    if as_json:
        print_json(asdict(answer) | asdict(data))
    else:
        print_answer(answer, data, settings.costs.currency)
