"""Commands that answer from the marts: status, why and report."""

from pathlib import Path
from typing import Annotated

import typer

from dbt_obs_dagster.cli.output import AsJson, print_json
from dbt_obs_dagster.cli.state import archive_health, settings_for_reading
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.domain.text import printable

Project = Annotated[str | None, typer.Option(help="The dbt project, if several are recorded.")]
Target = Annotated[
    str | None, typer.Option(help="The dbt target. Default: the settings', or the last one run.")
]


def status(
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if something is failing or overdue.")
    ] = False,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    """Show health by domain and job, with the root causes."""
    from msgspec.structs import asdict

    from dbt_obs_dagster.answers.anomalies import anomalies_in
    from dbt_obs_dagster.answers.on_call import active_mutes
    from dbt_obs_dagster.answers.status import status_of
    from dbt_obs_dagster.cli.answers.health_text import print_status
    from dbt_obs_dagster.cli.oncall.text import print_mutes
    from dbt_obs_dagster.settings.projects import recorded_name
    from dbt_obs_dagster.store.marts.reading import choose, read_target_health, shown_together
    from dbt_obs_dagster.store.store import read_store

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
    """Say why a model is or is not up to date, and what repairs it."""
    from msgspec.structs import asdict

    from dbt_obs_dagster.answers.anomalies import data_answer
    from dbt_obs_dagster.answers.why import why as answer_for
    from dbt_obs_dagster.cli.answers.health_text import print_answer
    from dbt_obs_dagster.settings.projects import recorded_name
    from dbt_obs_dagster.store.store import read_store

    settings = settings_for_reading()
    with read_store(settings).reader() as reader:
        answer = answer_for(settings, reader, model, recorded_name(settings, project), target)
    data = data_answer(settings, answer)
    if as_json:
        print_json(asdict(answer) | asdict(data))
    else:
        print_answer(answer, data, settings.costs.currency)


def report(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Default: report.path in the settings.", readable=False
        ),
    ] = None,
    attempt: Annotated[
        list[str] | None,
        typer.Option(help="The start of an older attempt's id, to chart it too. May be repeated."),
    ] = None,
    cost_days: Annotated[
        int | None, typer.Option(min=1, max=36500, help="Days of costs. Default: as many as fit.")
    ] = None,
) -> None:
    """Write the report: one HTML file that works offline."""
    from dbt_obs_dagster.answers.report.write import write_report

    written = write_report(settings_for_reading(), output, attempt or (), cost_days)
    print(f"Wrote {written.location}")
