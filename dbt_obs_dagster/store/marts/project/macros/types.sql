{# What differs between warehouses. The vars come from the adapter's facts, by `project_info.py`. #}

{# A 64-bit float. dbt's own `float` has 32 bits on DuckDB, and Snowflake rounds a division of
   integers to six places. #}
{% macro as_float(expression) -%}
    cast({{ expression }} as {{ var('float_type') }})
{%- endmacro %}

{# Casts to an integer. Sums of integers need it too, because Postgres makes them decimals. #}
{% macro as_integer(expression) -%}
    cast({{ expression }} as {{ var('integer_type') }})
{%- endmacro %}

{% macro as_text(expression) -%}
    cast({{ expression }} as {{ var('text_type') }})
{%- endmacro %}

{# The time now, in the type of the raw tables' times, whatever the session's time zone. #}
{% macro utc_now() -%}
    {{ var('utc_now') }}
{%- endmacro %}

{% macro median(expression) -%}
    {{ var('median').format(expression) }}
{%- endmacro %}
