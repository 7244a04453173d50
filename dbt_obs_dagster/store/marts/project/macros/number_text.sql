{# A number that is not negative, as text. Warehouses differ in how they round and print floats. #}
{% macro whole(number) -%}
    {{ as_text(as_integer('floor(' ~ number ~ ' + 0.5)')) }}
{%- endmacro %}

{% macro tenths(number) -%}
    {%- set scaled = 'floor(' ~ number ~ ' * 10 + 0.5)' -%}
    {{ as_text(as_integer('floor(' ~ scaled ~ ' / 10)')) }}
    || '.' || {{ as_text(as_integer('mod(' ~ as_integer(scaled) ~ ', 10)')) }}
{%- endmacro %}
