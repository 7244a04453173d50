"""Our rendering of profiles.yml and dbt_project.yml, held equal to real dbt's."""

import os
from datetime import date
from importlib.metadata import version
from types import SimpleNamespace
from unittest import mock

import pytest

from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.templates import jinja, render

pytestmark = pytest.mark.e2e

ENVIRON = {"PORT": "5432", "NO": "False", "WORD": "Abc", "DBT_ENV_SECRET_KEY": " s3{{cret "}
VARS = {"days": 7, "nested": "{{ env_var('PORT') | as_number }}", "names": ["a", "b"]}
ACCEPTED = [
    "{{ env_var('PORT') }}",
    "{{ env_var('PORT') | as_number }}",
    "{{ env_var('PORT') | int + 1 }}",
    "{{ env_var('PORT') | as_number }}{{ 1 }}",
    " {{ env_var('PORT') | as_number }}",
    "{{- env_var('PORT') | as_number -}}\n",
    "{{ env_var('PORT') | as_number | as_text }}",
    "{{ env_var('NO') | as_bool }}",
    "{{ 'yes' if env_var('NO') | as_bool else 'no' }}",
    "{{ env_var('WORD') | as_native }}",
    "{{ '[1, 2]' | as_native }}",
    "{{ env_var(var='UNSET', default=4) }}",
    "{{ env_var('UNSET', '') }}",
    "{{ env_var('DBT_ENV_SECRET_KEY') }}",
    "a{{ env_var('DBT_ENV_SECRET_KEY') | trim | upper }}z",
    "{{ local_md5(env_var('DBT_ENV_SECRET_KEY')) }}",
    "{{ env_var('DBT_ENV_SECRET_UNSET', 'x') }}",
    "{{ 5 }}",
    "{{ 5 | as_text }}",
    "{{ var('days') | as_text }}",
    "{{ none }}",
    "{{ {'a': {'b': var('days')}} }}",
    "{{ var('days') }}",
    "{{ var('nested') }}",
    "{{ var('unset', none) }}",
    "{{ var('unset', default=[1]) }}",
    "{{ var.has_var('days') }} {{ var.has_var('unset') }}",
    "{{ var('names') | is_list }}",
    "{% if var('days') > 1 %}{{ var('days') }}{% endif %}",
    "{% if false %}x{% endif %}",
    "{% set a = [] %}{% do a.append(1) %}{{ a }}",
    "{% set a %}x{{ env_var('PORT') }}{% endset %}{{ a }}",
    "{% for i in range(5) %}{% if i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% raw %}{{ x }}{% endraw %}",
    "a{# a comment #}b",
    "a{{ undefined_name }}b",
    "{{ target is defined }}",
    "{{ modules.datetime.date(2026, 1, 31) + modules.datetime.timedelta(days=1) }}",
    "{{ modules.re.sub('[A-Z]', '_', env_var('WORD')) }}",
    "{{ modules.pytz.timezone('Europe/Paris').zone }}",
    "{{ modules.itertools.product([1, 2], 'a') | list }}",
    "dev_{{ local_md5(env_var('WORD'))[:8] }}",
    "{{ tojson({'b': 1, 'a': 'é'}) }} {{ tojson({'b': 1, 'a': 2}, sort_keys=true) }}",
    "{{ {'b': '<'} | tojson }}",
    "{{ toyaml({'b': [1], 'a': none}) }}",
    "{{ fromjson('{\"a\": [1]}') }}",
    "{{ fromjson('{', 'bad') }} {{ fromyaml('[', default='bad') }}",
    "{{ fromyaml('{a: &x {k: 1}, b: {<<: *x, m: 2}}').b }}",
    "{{ set([1, 1]) }} {{ set(1, 'bad') }} {{ set_strict([2]) }}",
    "{{ zip([1, 2], 'a') | list }} {{ zip(1, default='bad') }} {{ zip_strict([1], 'ab') | list }}",
    "{{ diff_of_two_dicts({'A': ['x', 'Y'], 'b': ['z'], 'c': []}, {'a': ['y'], 'B': ['Z']}) }}",
    "{{ log('hello', info=false) }}{{ print('hello') }}x",
    "{{ run_started_at.astimezone(modules.pytz.timezone('Asia/Tokyo')).strftime('%z') }}",
    "{{ run_started_at.tzinfo }} {{ run_started_at.year > 2025 }}",
    "{{ invocation_id | length }} {{ thread_id }} {{ dbt_version }}",
    "{{ 'large' if flags.FULL_REFRESH else 'small' }} {{ flags.WHICH }} {{ flags.PROFILES_DIR }}",
    "{{ builtins.env_var('WORD') }} {{ context['var']('days') }}",
]
REFUSED = [
    "{{ env_var('UNSET') }}",
    "{{ var('unset') }}",
    "{{ env_var('WORD') | as_number }}",
    "{{ env_var('NO') | as_number }}",
    "{{ env_var('PORT') | as_bool }}",
    "{{ set_strict(1) }}",
    "{{ zip_strict(1) }}",
    "{{ return(1) }}",
    "{{ modules.os.getcwd() }}",
    "{{ target.name }}",
    "{{ unclosed",
]
PROFILES = """
shared: &shared
  type: postgres
  host: "{{ env_var('WORD') | lower }}"
  port: "{{ env_var('PORT') | as_number }}"
shop:
  target: "{{ 'prod' if flags.WHICH == 'build' else 'dev' }}"
  outputs:
    dev: {<<: *shared, user: "{{ env_var('UNSET') }}"}
    prod:
      <<: *shared
      host: "db{# the replica #}"
      password: "{{looks.like}}a template"
      schema: 2026-01-31
      role: "{{ local_md5(flags.PROFILES_DIR ~ dbt_version) }}"
      search_path: ["{{ var('unset', 'public') }}"]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "dbt_project.yml").write_text("{name: shop, profile: shop}")
    (folder / "profiles.yml").write_text(PROFILES)
    return folder


@pytest.fixture(scope="module")
def dbt(folder):
    """dbt's renderer of profiles, in the state that `dbt build` gives it."""
    import dbt.cli.main
    from dbt import flags, tracking
    from dbt.cli.flags import Flags
    from dbt.cli.types import Command
    from dbt.config.renderer import ProfileRenderer
    from dbt_common.context import set_invocation_context

    folders = {"profiles_dir": str(folder), "project_dir": str(folder)}
    with (
        mock.patch.dict(os.environ, ENVIRON),
        mock.patch.object(flags, "GLOBAL_FLAGS", Flags.from_dict(Command.BUILD, folders)),
        mock.patch.object(tracking, "active_user", tracking.User(None)),
    ):
        assert dbt.cli.main.cli
        set_invocation_context(os.environ)
        yield ProfileRenderer(VARS)


def ours(template, folder):
    return render(template, ENVIRON, VARS, profiles_dir=folder, dbt_version=version("dbt-core"))


@pytest.mark.parametrize("template", ACCEPTED)
def test_a_template_has_the_value_that_dbt_gives_it(dbt, folder, template):
    assert repr(ours(template, folder)) == repr(dbt.render_value(template))


@pytest.mark.parametrize("template", REFUSED)
def test_what_dbt_refuses_is_refused(dbt, folder, template):
    for renderer in (dbt.render_value, lambda text: ours(text, folder)):
        with pytest.raises(Exception):  # noqa: B017 - each has error classes of its own.
            renderer(template)


def test_no_name_filter_module_or_flag_of_dbt_is_missing(dbt, folder):
    from dbt_common.clients.jinja import get_environment

    context = ours("{{ context }}", folder)
    assert dbt.context.keys() - context.keys() == set()
    assert get_environment(native=True).filters.keys() - jinja().filters.keys() == set()
    for name, members in dbt.context["modules"].items():
        assert members.keys() - context["modules"][name].keys() == set()
    of_one_invocation = dict.fromkeys(["INVOCATION_COMMAND", "LOG_PATH", "WARN_ERROR_OPTIONS"])
    assert vars(context["flags"]).keys() == vars(dbt.context["flags"]).keys()
    assert vars(context["flags"]) | of_one_invocation == (
        vars(dbt.context["flags"]) | of_one_invocation
    )


def test_a_whole_profile_reads_as_in_dbt(dbt, folder):
    from dbt.config.profile import Profile as DbtProfile
    from dbt.config.profile import read_profile

    profile = Profile.of(Settings(project_dir=folder), ENVIRON)
    theirs = DbtProfile.render_profile(read_profile(str(folder))["shop"], "shop", None, dbt)
    assert (profile.target_name, profile.output()) == theirs
    assert profile.output()["schema"] == date(2026, 1, 31).isoformat()


def test_the_project_file_can_read_the_target(dbt, folder):
    from dbt.config.renderer import DbtProjectYamlRenderer

    target = {"name": "prod", "type": "postgres", "profile_name": "shop"}
    theirs = DbtProjectYamlRenderer(SimpleNamespace(to_target_dict=lambda: target))
    assert theirs.context.keys() - dbt.context.keys() == {"target"}
    template = "models/{{ target.name }}_{{ target.type }}_{{ target.profile_name }}"
    profile = Profile.of(Settings(project_dir=folder), ENVIRON)
    assert profile.project_text(template) == theirs.render_value(template)
