{#
    A condition that every result in `int_recent_attempts` meets. It repeats the join, because a bound
    on the time is what lets a database skip the blocks that hold older results.
#}
{% macro is_recent(reported_at) -%}
    {{ reported_at }} >= (
        select {{ dbt.dateadd('day', -1, 'min(recent.started_at)') }}
        from {{ ref('int_recent_attempts') }} as recent
    )
{%- endmacro %}
