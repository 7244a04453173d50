{% macro flag(name) -%}
    (select count(*) > 0 from glob('flags/{{ name }}'))
{%- endmacro %}
