{# The time now, in the type of the raw tables' times, whatever the session's time zone. #}
{% macro utc_now() -%}
    {{ return(adapter.dispatch('utc_now', 'dbt_obs')()) }}
{%- endmacro %}

{% macro default__utc_now() -%}
    (now() at time zone 'UTC')
{%- endmacro %}

{% macro snowflake__utc_now() -%}
    sysdate()
{%- endmacro %}

{% macro bigquery__utc_now() -%}
    current_datetime('UTC')
{%- endmacro %}
