"""Finds one of a deployment's projects by its name, and checks that all of them can run."""

from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.schema import Settings


def dbt_name(project: Settings) -> str | None:
    """The name in dbt_project.yml, under which the project's attempts are recorded."""
    return Profile.of(project).project_name


def several_by_dbt_name(settings: Settings) -> dict[str | None, Settings]:
    """Returns the deployment's projects if it has several. With one, no file is read."""
    projects = settings.projects
    return {dbt_name(own): own for own in projects} if len(projects) > 1 else {}


def project_label(project: Settings) -> str:
    return project.project_name or dbt_name(project) or str(project.project_dir)


def chosen_projects(settings: Settings, name: str | None) -> list[Settings]:
    """Returns the project with this name, under `projects` or in dbt. No name means all of them."""
    projects = settings.projects
    if name is None:
        return projects
    named = [own for own in projects if own.project_name == name]
    if found := named or [own for own in projects if dbt_name(own) == name]:
        return found
    known = list(map(project_label, projects))
    raise InputError(
        f"There is no project {name!r}.{did_you_mean(name, known)} Projects: {', '.join(known)}."
    )


def recorded_name(settings: Settings, name: str | None) -> str | None:
    """Turns a name under `projects` into the recorded one, and leaves any other as it is."""
    named = (dbt_name(own) for own in settings.projects if name and own.project_name == name)
    return next(named, None) or name


def require_projects(settings: Settings) -> None:
    """Refuses a project that cannot run, and two whose records could not be told apart."""
    seen: dict[tuple[str | None, str | None], str] = {}
    for own in settings.projects:
        profile = Profile.of(own)
        profile.require()
        name, target = scope = profile.project_name, profile.target_name
        if name and scope in seen:
            raise InputError(
                f"The projects {seen[scope]} and {project_label(own)} are both named {name!r} in "
                f"dbt_project.yml and run on the target {target!r}, so their records would mix. "
                "Give one of them another name or target."
            )
        seen[scope] = project_label(own)
