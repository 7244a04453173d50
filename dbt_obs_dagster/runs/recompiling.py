"""Gets back the SQL of a node, where the archive has it only with a secret masked."""

import yaml

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, file_name, masked, read_unmasked
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.secrets import MASK, MASKED
from dbt_obs_dagster.runs.attempts.work_folders import leased_folder
from dbt_obs_dagster.runs.guard import Guard
from dbt_obs_dagster.runs.jinja_writes import JinjaWrites, functions_in
from dbt_obs_dagster.runs.job_values import job_vars
from dbt_obs_dagster.runs.project import Project, with_vars
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile


def unmasked_sql(settings: Settings, record: Record, node_id: str) -> str:
    """Has dbt compile the node again, and checks that it gives the SQL which the attempt ran."""
    envelope, archive, profile = record.envelope, Archive(settings), Profile.of(settings)
    if envelope.given and envelope.job_name:
        dbt_vars = job_vars(settings, envelope.job_name, envelope.given)
        settings = settings.for_job(envelope.job_name, envelope.given, dbt_vars)
    project = Project(settings, extra_vars=_readable_vars(envelope.arguments))
    _refuse_writes(with_vars(project, archive, project.extra_vars, {}), node_id)
    plan = Guard(archive, project, project).plan("show", "compile", {node_id})
    with leased_folder(settings, archive, "compiling a test") as (lease, folder):
        lease.acquire(plan.resources)
        dbt = DbtProcess.of(plan.command, profile, folder)
        lease.cover(dbt)
        if error := dbt.run():
            raise ObsError(f"Its SQL holds a secret, and dbt could not compile it again:\n{error}")
        manifest = read_unmasked(folder / file_name(MANIFEST))
        as_stored = masked({MANIFEST: manifest}, dbt.scrubber)[MANIFEST]
    sql, masked_sql = (
        str(found.document["nodes"].get(node_id, {}).get("compiled_code"))
        for found in (manifest, as_stored)
    )
    if masked_sql != record.compiled_sql[node_id]:
        raise ObsError(
            f"The SQL of {node_from_id(node_id).name} holds a secret, which was not stored, and "
            "the project now compiles it to other SQL. Run the test again first."
        )
    return sql


def _refuse_writes(project: Project, node_id: str) -> None:
    fingerprints = Fingerprints.decode(project.manifest or b"", project.surroundings)
    writes = JinjaWrites(project.graph, fingerprints, lambda: functions_in(project.settings))
    if node_id in fingerprints.entries and (harm := writes.harm(node_id)):
        raise ObsError(f"Its SQL holds a secret, and it was not compiled again, because {harm}.")


def _readable_vars(arguments: tuple[str, ...]) -> dict[str, object]:
    """The vars that the attempt was given, but for those that were masked."""
    typed = next((a.removeprefix("--vars=") for a in arguments if a.startswith("--vars=")), "{}")
    given = yaml.safe_load(typed.replace(MASK, MASKED))
    return {name: value for name, value in given.items() if MASKED not in str(value)}
