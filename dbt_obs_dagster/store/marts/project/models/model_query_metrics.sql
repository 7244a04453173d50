{%- set figures = [
    'execution_s', 'queued_s', 'bytes_scanned', 'bytes_spilled_local', 'bytes_spilled_remote',
    'bytes_sent_over_network', 'partitions_scanned', 'partitions_total', 'slot_ms'
] -%}

with builds as (

    select
        queries.project_name,
        queries.target_name,
        queries.node_id,
        {%- for column in figures %}
            {{ as_float('sum(queries.' ~ column ~ ')') }} as {{ column }},
        {%- endfor %}
        max(queries.warehouse_size) as warehouse_size,
        row_number() over (
            partition by queries.project_name, queries.target_name, queries.node_id
            order by max(attempts.finished_at) desc, queries.attempt_id asc
        ) as recency
    from {{ ref('fct_queries') }} as queries
    inner join {{ ref('int_recent_attempts') }} as attempts
        on queries.attempt_id = attempts.attempt_id
    -- A statement that only dbt's log knows has no metrics.
    where
        queries.matched_by not in ('log', 'audit') and queries.execution_s is not null
        and queries.node_id like 'model.%'
    group by queries.project_name, queries.target_name, queries.node_id, queries.attempt_id

)

select
    node_id,
    project_name,
    target_name,
    count(*) as run_count,
    {%- for column in figures %}
        avg({{ column }}) as {{ column }},
    {%- endfor %}
    max(case when recency = 1 then warehouse_size end) as warehouse_size
from builds
where recency <= 5
group by node_id, project_name, target_name
