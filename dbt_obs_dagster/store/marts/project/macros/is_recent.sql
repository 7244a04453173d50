{#
    True of every result in `int_recent_attempts`. The join to it already says so, but only a bound
    on the time lets a database skip the blocks that hold older results.
#}
{% macro is_recent(reported_at) -%}
    {{ reported_at }} >= (
        select {{ dbt.dateadd('day', -1, 'min(recent.started_at)') }}
        from {{ ref('int_recent_attempts') }} as recent
    )
{%- endmacro %}
