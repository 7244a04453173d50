{# The marts sit beside the raw tables, whatever schema the user's own target has. #}
{% macro generate_schema_name(custom_schema_name, node) -%}
    dbt_obs
{%- endmacro %}
