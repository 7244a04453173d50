{# The columns that every roll-up ends with, over statements or the rows of another roll-up.
   Statements that needed no warehouse are free by any method, so they make no total `mixed`. #}
{% macro cost_totals(rows) -%}
    {%- set method = "nullif(" ~ rows ~ ".cost_method, 'no_warehouse')" -%}
    {{ as_integer("coalesce(sum(" ~ rows ~ ".query_count), 0)") }} as query_count,
    {{ as_integer("coalesce(sum(" ~ rows ~ ".unknown_cost_count), 0)") }} as unknown_cost_count,
    {{ known_sum(rows, 'credits') }} as credits,
    {{ known_sum(rows, 'cost') }} as cost,
    case
        when coalesce({{ known_sum(rows, 'cost') }}, {{ known_sum(rows, 'credits') }}) is null
            then null
        when min({{ method }}) != max({{ method }}) then 'mixed'
        else coalesce(max({{ method }}), 'no_warehouse')
    end as cost_method
{%- endmacro %}

{# The sum of what is known. Free statements beside unknown ones do not make it zero. #}
{% macro known_sum(rows, column) -%}
    {%- set figure = rows ~ "." ~ column -%}
    case
        when sum({{ figure }}) != 0
            or sum(case when {{ figure }} is null then {{ rows }}.query_count else 0 end) = 0
            then sum({{ figure }})
    end
{%- endmacro %}
