{# These are added to the copy of the project in which an audited build runs. #}

{% materialization dbt_obs_publish, default %}
  {%- set own = dbt_obs_stage().publishers[model.unique_id] -%}
  {%- set relation = this.incorporate(type=own.type) -%}
  {%- for name in own.steps -%}
    {%- for kind, text, value in fromjson(env_var(name)) -%}
      {%- do dbt_obs_step(kind, text, value) -%}
    {%- endfor -%}
  {%- else -%}
    {%- do dbt_obs_step("run", "select 1", "") -%}
  {%- endfor -%}
  {%- do run_hooks(own.hooks, inside_transaction=True) -%}
  {%- do apply_grants(relation, own.grants, should_revoke=True) -%}
  {%- do adapter.commit() -%}
  {%- do run_hooks(own.hooks, inside_transaction=False) -%}
  {%- call noop_statement("main", "PUBLISHED") -%}{%- endcall -%}
  {{ return({"relations": [relation]}) }}
{% endmaterialization %}

{% macro dbt_obs_step(kind, text, value) %}
  {%- if kind == "copy_job" -%}
    {%- set source, target = text.rsplit(".", 2), value.rsplit(".", 2) -%}
    {%- do adapter.copy_table(api.Relation.create(*source), api.Relation.create(*target), "table") -%}
    {{ return(none) }}
  {%- endif -%}
  {%- call statement("dbt_obs_step", fetch_result=kind != "run") -%}{{ text }}{%- endcall -%}
  {%- for row in load_result("dbt_obs_step").data if kind != "run" -%}
    {%- if kind == "run_rows" -%}
      {%- do dbt_obs_step("run", row[0], "") -%}
    {%- elif row[0] | string != value -%}
      {%- do exceptions.raise_compiler_error(
        "dbt-obs: Something else wrote to the table during the run, and publishing would undo that."
      ) -%}
    {%- endif -%}
  {%- endfor -%}
{% endmacro %}

{# Makes the node that is being parsed wait for the publication of the models that it reads. #}
{% macro dbt_obs_wait() %}
  {%- if not execute -%}
    {%- set waits = dbt_obs_stage().waits -%}
    {#- The id of a versioned model is not final yet. -#}
    {%- set file = model.package_name ~ " " ~ model.original_file_path -%}
    {%- for package, name in waits.get(model.unique_id) or waits.get(file, []) -%}
      {%- do builtins.ref(package, name) -%}
    {%- endfor -%}
  {%- endif -%}
{% endmacro %}

{# Only tests, and models that are published with it, read a model's table in the stage. #}
{% macro dbt_obs_published(relation) %}
  {%- do dbt_obs_wait() -%}
  {%- if execute and model.resource_type not in ("test", "unit_test") -%}
    {%- set stage = dbt_obs_stage() -%}
    {%- set own = stage.members.get(stage.staged.get(relation.schema ~ "." ~ relation.identifier)) -%}
    {%- if own and model.unique_id not in own.readers -%}
      {{ return(relation.replace_path(schema=own.real.schema)) }}
    {%- endif -%}
  {%- endif -%}
  {{ return(relation) }}
{% endmacro %}

{# Every materialization calls `run_hooks` before it writes, and that calls this. #}
{% macro dbt_obs_hooks(hooks) %}
  {%- set stage = dbt_obs_stage() -%}
  {%- set own = stage.members.get(model.unique_id) -%}
  {%- set code = model.compiled_code or "" -%}
  {%- if own and model.schema != own.stage -%}
    {%- do exceptions.raise_compiler_error("dbt-obs: It is not in the stage.") -%}
  {%- endif -%}
  {%- for schema in stage.schemas if schema | lower in code | lower -%}
    {%- for text in modules.re.findall(stage.texts, code) if schema | lower in text | lower -%}
      {%- if text.startswith("'") -%}
        {%- do exceptions.raise_compiler_error(
          "dbt-obs: Its SQL has the name of an audited table's schema as a value, and here that is the stage's."
        ) -%}
      {%- endif -%}
    {%- endfor -%}
    {%- if not own -%}
      {%- do exceptions.raise_compiler_error(
        "dbt-obs: It finds an audited model without the project's ref, and would read rows that are not published."
      ) -%}
    {%- endif -%}
  {%- endfor -%}
  {%- if own -%}{%- do dbt_obs_refuse_names() -%}{%- endif -%}
  {{ return(hooks | rejectattr("sql", "in", own.later) | list if own else hooks) }}
{% endmacro %}

{# A test that read production's table would pass on the wrong rows. #}
{% macro dbt_obs_refuse_names() %}
  {%- set stage = dbt_obs_stage() -%}
  {%- for id in model.depends_on.nodes if id in stage.members -%}
    {%- set own = stage.members[id] -%}
    {%- if model.resource_type == "test" or model.unique_id in own.readers -%}
      {%- set code = modules.re.sub(stage.texts, " ", model.compiled_code or "") -%}
      {%- if modules.re.search(own.by_name, code) -%}
        {%- do exceptions.raise_compiler_error(
          "dbt-obs: It names production's " ~ own.real.relation_name ~ ", and would miss the rows being tested. Use ref."
        ) -%}
      {%- endif -%}
    {%- endif -%}
  {%- endfor -%}
{% endmacro %}

{# For Jinja that looks nodes up in `graph`. #}
{% macro dbt_obs_real_graph() %}
  {%- if execute -%}
    {%- set stage = dbt_obs_stage() -%}
    {#- In dbt 1.12, `graph.nodes` itself cannot be changed. -#}
    {%- set nodes = {} -%}
    {%- for id, node in graph.nodes.items() if id not in stage.publishers and id != model.unique_id -%}
      {%- do node.update(stage.members.get(id, {}).real or {}) -%}
      {%- if node.depends_on.nodes -%}
        {%- do node.depends_on.update(nodes=node.depends_on.nodes | reject("in", stage.publishers) | list) -%}
      {%- endif -%}
      {%- do nodes.update({id: node}) -%}
    {%- endfor -%}
    {%- do graph.update(nodes=nodes) -%}
  {%- endif -%}
{% endmacro %}

{# Hooks at the end often grant on all of `schemas`. #}
{% macro dbt_obs_real_schemas() %}
  {%- if execute -%}
    {%- set staged = dbt_obs_stage().schemas -%}
    {%- for schema in schemas | select("in", staged) | list -%}
      {%- do schemas.remove(schema) -%}
    {%- endfor -%}
    {%- for pair in database_schemas | list if pair[1] in staged -%}
      {%- do database_schemas.remove(pair) -%}
    {%- endfor -%}
  {%- endif -%}
{% endmacro %}
