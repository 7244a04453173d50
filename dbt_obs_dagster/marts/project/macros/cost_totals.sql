{# The columns that every roll-up ends with, over the rows of `fct_queries` or another roll-up.
   Statements that needed no warehouse are free by any method, so they make no total `mixed`. #}
{% macro cost_totals(rows) -%}
    {%- set method = "nullif(" ~ rows ~ ".cost_method, 'no_warehouse')" -%}
    {{ as_integer("coalesce(sum(" ~ rows ~ ".query_count), 0)") }} as query_count,
    {{ as_integer("coalesce(sum(" ~ rows ~ ".unknown_cost_count), 0)") }} as unknown_cost_count,
    sum({{ rows }}.credits) as credits,
    sum({{ rows }}.cost) as cost,
    case
        when min({{ method }}) != max({{ method }}) then 'mixed'
        else coalesce(max({{ method }}), max({{ rows }}.cost_method))
    end as cost_method
{%- endmacro %}
