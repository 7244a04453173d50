{# dbt's default comment, plus the invocation, so that query history shows which run sent what. #}
{% macro dbt_obs_query_comment(node) %}
    {%- set comment = {"app": "dbt", "target_name": target.name, "invocation_id": invocation_id} -%}
    {%- if node is not none -%}
        {%- do comment.update(node_id=node.unique_id) -%}
    {%- endif -%}
    {{ return(tojson(comment)) }}
{% endmacro %}
