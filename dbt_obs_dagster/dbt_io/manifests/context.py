"""What each name in dbt's Jinja context reads. A name that is not listed here is unknown."""

from dbt_obs_dagster.domain.project.fingerprints import Read

# These give the same answer for as long as the fingerprint's parts stay the same.
_STEADY = frozenset(
    """ref source metric function this var env_var config model graph execute return log print
    exceptions fromjson tojson fromyaml toyaml set zip set_strict zip_strict local_md5 range dict
    namespace cycler joiner caller varargs kwargs loop project_name dbt_version schema database
    validation diff_of_two_dicts try_or_compiler_error load_result store_result store_raw_result
    sql compiled_code pre_hooks post_hooks api.Column api.Relation adapter.dispatch adapter.quote
    adapter.quote_as_configured adapter.type adapter.Column adapter.Relation target.type
    modules.re modules.itertools modules.pytz modules.datetime _dbt_generic_test_kwargs
    adapter.behavior adapter.standardize_grants_dict adapter.warn_once adapter.convert_type
    """.split()  # noqa: SIM905
)
# dbt does not define these, and yet well-known packages mention them.
_UNDEFINED = frozenset({"null", "NULL", "quote"})
_READS = {
    read.what: read
    for read in (
        *(Read("run", name) for name in ("run_started_at", "invocation_id", "thread_id")),
        *(Read("run", name) for name in ("dbt_metadata_envs", "lipsum", "sql_now")),
        *(Read("command", f"flags.{flag}") for flag in ("WHICH", "FULL_REFRESH", "STORE_FAILURES")),
        Read("target", "target"),
        Read("columns", "adapter.get_columns_in_relation"),
        Read("query", "adapter.execute"),
    )
}
# What dbt's own macros of these names come to, however they go about it.
DBTS_MACROS = {
    read.what: read
    for read in (
        Read("own_table", "is_incremental"),
        Read("command", "should_full_refresh"),
        Read("columns", "get_columns_in_relation"),
        Read("existence", "load_relation"),
        Read("existence", "load_cached_relation"),
        Read("query", "run_query"),
        Read("query", "statement"),
    )
}
# Any name in the context, which a template's own variable hides only where it is surely set.
NAMES = frozenset(name.partition(".")[0] for name in (*_STEADY, *_READS)) | {
    *("builtins", "context", "render", "selected_resources", "invocation_args_dict", "results"),
    *("write", "load_agate_table", "submit_python_job", "defer_relation", "schemas"),
}
# The attributes that tell the time, and those that make a relation which `ref` did not give.
CLOCK = frozenset({"now", "today", "utcnow"})
MAKES_RELATION = frozenset({"create", "create_from", "incorporate", "replace_path"})


def read_by(name: str, attribute: str | None) -> Read | None:
    dotted = f"{name}.{attribute}" if attribute else name
    if dotted in _STEADY or name in _STEADY or name in _UNDEFINED:
        return None
    return _READS.get(dotted) or _READS.get(name) or Read("unknown", dotted)
