{# A 64-bit float. dbt's own `float` has 32 bits on DuckDB, and Snowflake rounds a division of
   integers to six places. #}
{% macro as_float(expression) -%}
    cast({{ expression }} as {{ 'float64' if target.type == 'bigquery' else 'double precision' }})
{%- endmacro %}

{# Casts to an integer. Sums of integers need it too, because Postgres makes them decimals. #}
{% macro as_integer(expression) -%}
    cast({{ expression }} as {{ 'int64' if target.type == 'bigquery' else 'bigint' }})
{%- endmacro %}

{% macro as_text(expression) -%}
    cast({{ expression }} as {{ 'string' if target.type == 'bigquery' else 'text' }})
{%- endmacro %}
