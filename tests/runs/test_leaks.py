"""Secrets and personal values, planted by every route, against every place that is written."""

import json

import pytest

from tests.support.service_servers import WebServer

ADDRESS = "ada.lovelace@example.com"
SECRETS = {
    "a short password": "k9x2q",
    "a var in the settings": "from-the-settings",
    "a job's var": "from-the-job",
    "a var in the project": "from-the-project",
    "a variable behind a var": "behind-a-var",
    "a default in a model": "as-a-default",
    "a launch's var": "from-the-launch",
    "a var that was mistyped": "with-no-space",
    "a macro's argument": "to-the-macro",
}
PEOPLE = """version: 2
sources:
  - name: crm
    schema: main
    tables:
      - name: people
        columns:
          - {name: email, meta: {pii: true}}
          - {name: doc, meta: {pii: true}}
      - name: visits
        columns: [{name: pages, data_type: int}]
"""
TESTS = {
    "by_method": "select id, email.lower() as shown from {{ source('crm', 'people') }}",
    "by_json": "select id, lower(doc->'a'->>'n') as shown from {{ source('crm', 'people') }}",
    "by_alias": "select id, contact from {{ ref('contacts') }}",
}


@pytest.fixture
def webhook():
    server = WebServer()
    server.start()
    yield server
    server.stop()


def plant(workspace, monkeypatch, url):
    monkeypatch.setenv("GROWTH_HOOK", url)
    monkeypatch.setenv("PGPASSWORD", SECRETS["a short password"])
    monkeypatch.setenv("PARTNER", SECRETS["a variable behind a var"])
    workspace.configure(
        domains={"finance": None, "growth": {"channels": ["json:GROWTH_HOOK", "file"]}},
        default_domain="growth",
        vars={"crm_token": SECRETS["a var in the settings"]},
        schedules={"hourly": {"vars": {"job_password": SECRETS["a job's var"]}}},
        sources={"crm.visits": {"path": "landing", "load": "append"}},
        failing_rows={"keep": True},
        manual={"macros": ["grant"]},
    )
    project_vars = {
        "api_key": SECRETS["a var in the project"],
        "partner_secret": "{{ env_var('PARTNER') }}",
    }
    workspace.edit("dbt_project.yml", "models:", f"vars: {json.dumps(project_vars)}\nmodels:")
    workspace.warehouse(
        f"""create table people as
        select 1 as id, '{ADDRESS}' as email, '{{"a": {{"n": "{ADDRESS}"}}}}'::json as doc"""
    )
    workspace.write("models/people.yml", PEOPLE)
    hourly = "{{ config(tags=['hourly']) }}\n"
    for name, sql in {
        "contacts": "select id, email as contact from {{ source('crm', 'people') }}",
        "numbers": "select email::int as number from {{ source('crm', 'people') }}",
        "defaults": "select '{{ env_var('MAPS_API_KEY', 'as-a-default') }}'::int",
        "raised": """{% if execute %}{{ exceptions.raise_compiler_error("No good: " ~
            run_query("select email from people")[0][0]) }}{% endif %} select 1""",
        "keys": """{{ config(meta={'given': var('launch_token', '')}) }}
            select '{{ env_var("GROWTH_HOOK") }}' as a, '{{ env_var("PGPASSWORD") }}' as b
            {% for name in 'crm_token job_password api_key partner_secret launch_token'.split() %}
            , '{{ var(name, "") }}' as {{ name }}{% endfor %}""",
    }.items():
        workspace.write(f"models/{name}.sql", hourly + sql)
    for name, sql in TESTS.items():
        workspace.write(f"tests/{name}.sql", "-- {{ ref('contacts') }}\n" + sql)
    workspace.write(
        "macros/grant.sql",
        """{% macro grant(password) %}{% do run_query("select '" ~ password ~ "'::int") %}
        {% endmacro %}""",
    )
    (workspace.root / "landing").mkdir()
    (workspace.root / "landing" / "visits.csv").write_text(f"pages\n3\n{ADDRESS}\n")


@pytest.mark.e2e
def test_nothing_that_was_planted_is_found_where_it_must_not_be(workspace, monkeypatch, webhook):
    url = f"http://127.0.0.1:{webhook.port}/hooks/a-long-signature"
    plant(workspace, monkeypatch, url)
    token, glued, argument = list(SECRETS.values())[-3:]
    launch = ("launch", "-s", "keys")
    macro = ("launch", "--command=run-operation", "--macro=grant")
    ran = [
        workspace.cli("run", "hourly"),
        workspace.cli("run", "external"),
        workspace.cli(*launch, f"--vars={{launch_token: {token}}}"),
        workspace.cli(*launch, f"--vars={{launch_token:{glued}}}"),
        workspace.cli(*launch, f"--vars={{launch_token: [{glued}"),
        workspace.cli(*macro, f"--args={{password: {argument}}}"),
        repeated := workspace.cli("retry"),
    ]
    assert [outcome.code for outcome in ran] == [1, 1, 0, 2, 2, 1, 2]
    assert "args held a secret, which was not stored" in repeated.err
    assert workspace.warehouse("select a, launch_token from keys") == [(url, token)]

    answers = [workspace.cli("status"), workspace.cli("why", "numbers"), workspace.cli("runs")]
    answers += [workspace.cli("show", name, "--rows") for name in TESTS]
    assert workspace.cli("report", "--output", workspace.root / "report.html").code == 0
    tables = workspace.query("select table_schema, table_name from information_schema.tables")
    store = {name: workspace.query(f'select * from "{schema}"."{name}"') for schema, name in tables}
    passed_on = {
        "the webhook": str(webhook.received),
        "the file channel": (workspace.settings.state_dir / "alerts.log").read_text(),
        "the report": (workspace.root / "report.html").read_text(),
        "the answers": "".join(answer.out + answer.err for answer in answers),
        **{name: str(rows) for name, rows in store.items()},
    }
    assert [place for place, text in passed_on.items() if "lovelace" in text] == []
    for place in ("the webhook", "the file channel", "fct_node_executions"):
        assert "to INT32 when casting from source column email" in passed_on[place]
    assert "row 3, column 'pages'" in passed_on["the file channel"]
    assert len(store["fct_failing_rows"]) == len(TESTS)
    [(attempt,)] = workspace.query("select attempt_id from fct_invocations where job_name='hourly'")
    logs = workspace.cli("logs", attempt).out
    assert ADDRESS in logs

    written = passed_on | {"the terminal": logs + "".join(o.out + o.err for o in ran)}
    written |= {str(path): data.decode(errors="replace") for path, data in workspace.stored_bytes()}
    secrets = SECRETS | {"a channel's URL": "a-long-signature"}
    assert [(s, place) for s in secrets for place in written if secrets[s] in written[place]] == []


def test_a_password_that_is_also_a_name_spoils_no_sql(workspace, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "warehouse")
    monkeypatch.setenv("PARTNER_TOKEN", "tok-12345")
    workspace.configure(failing_rows={"keep": True})
    workspace.edit("profiles.yml", "tiny.duckdb", "warehouse.duckdb")
    workspace.write("tests/by_name.sql", "select id from {{ ref('third') }}")
    by_value = (
        "select id from {{ ref('third') }} where length('{{ env_var('PARTNER_TOKEN') }}') = 9"
    )
    workspace.write("tests/by_value.sql", by_value)
    assert workspace.cli("run", "hourly").code == 1

    assert "first.id" in workspace.cli("lineage", "third.id").out
    assert '"warehouse"."main"."third"' in workspace.cli("show", "by_name").out
    assert "length('*****')" in workspace.cli("show", "by_value").out
    assert workspace.query("select count(*) from fct_failing_rows") == [(2,)]
    for name in ("by_name", "by_value"):
        assert workspace.cli("show", name, "--rows", "--json").json()["rows"] == [[1]]

    monkeypatch.setenv("PARTNER_TOKEN", "tok-123456")
    changes = workspace.cli("impact", "--json").json()["changes"]
    assert [(change["name"], change["kind"]) for change in changes] == [
        ("by_value", "rows_changed")
    ]

    workspace.write("tests/by_value.sql", f"{by_value} and false")
    assert "now compiles it to other SQL" in workspace.cli("show", "by_value", "--rows").err
    workspace.write("tests/by_value.sql", by_value + "{% do run_query('truncate main.third') %}")
    assert "its Jinja writes main.third" in workspace.cli("show", "by_value", "--rows").err
