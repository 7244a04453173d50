{%- set floats = ['execution_s', 'queued_s'] -%}
{%- set integers = [
    'bytes_scanned', 'bytes_billed', 'slot_ms', 'bytes_spilled_local', 'bytes_spilled_remote',
    'bytes_sent_over_network', 'partitions_scanned', 'partitions_total'
] -%}

-- A union, because a node may have a result and no statement, or the reverse, as a source has.
-- The attempt's start is among the keys so that a filter on it applies before the grouping.
with parts as (

    select
        attempt_id,
        attempt_started_at,
        node_id,
        {{ as_text('null') }} as name,
        {{ as_text('null') }} as resource_type,
        {{ as_text('null') }} as status,
        {{ as_float('null') }} as duration_s,
        {%- for column in floats + integers %}
            {{ column }},
        {%- endfor %}
        query_count,
        unknown_cost_count,
        credits,
        cost,
        cost_method
    from {{ ref('int_statement_costs') }}
    where attempt_id is not null and node_id is not null

    union all

    select
        results.attempt_id,
        attempts.started_at as attempt_started_at,
        results.node_id,
        results.name,
        results.resource_type,
        results.status,
        results.duration_s,
        {%- for column in floats %}
            {{ as_float('null') }} as {{ column }},
        {%- endfor %}
        {%- for column in integers %}
            {{ as_integer('null') }} as {{ column }},
        {%- endfor %}
        0 as query_count,
        0 as unknown_cost_count,
        {{ as_float('null') }} as credits,
        {{ as_float('null') }} as cost,
        {{ as_text('null') }} as cost_method
    from {{ source('dbt_obs', 'raw_node_results') }} as results
    inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
        on results.attempt_id = attempts.attempt_id

),

totals as (

    select
        parts.attempt_id,
        parts.attempt_started_at,
        parts.node_id,
        max(parts.name) as name,
        max(parts.resource_type) as resource_type,
        max(parts.status) as status,
        max(parts.duration_s) as duration_s,
        {%- for column in floats %}
            sum(parts.{{ column }}) as {{ column }},
        {%- endfor %}
        {%- for column in integers %}
            {{ as_integer(known_sum('parts', column)) }} as {{ column }},
        {%- endfor %}
        {{ cost_totals('parts') }}
    from parts
    group by parts.attempt_id, parts.attempt_started_at, parts.node_id

)

select
    totals.attempt_id,
    attempts.invocation_id,
    attempts.project_name,
    attempts.target_name,
    attempts.job_name,
    totals.attempt_started_at,
    totals.node_id,
    coalesce(totals.name, nodes.name) as name,
    coalesce(totals.resource_type, nodes.resource_type) as resource_type,
    nodes.domain,
    totals.status,
    totals.duration_s,
    {%- for column in floats + integers %}
        totals.{{ column }},
    {%- endfor %}
    totals.query_count,
    totals.unknown_cost_count,
    totals.credits,
    totals.cost,
    totals.cost_method
from totals
inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on totals.attempt_id = attempts.attempt_id
left join {{ source('dbt_obs', 'raw_nodes') }} as nodes
    on attempts.snapshot_id = nodes.snapshot_id and totals.node_id = nodes.node_id
