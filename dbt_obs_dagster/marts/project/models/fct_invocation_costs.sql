{%- set gib = 1073741824 -%}

with totals as (

    select
        queries.attempt_id,
        sum(queries.execution_s) as execution_s,
        {{ as_float('sum(queries.slot_ms)') }} / 1000 as slot_s,
        {{ as_float('sum(queries.bytes_scanned)') }} / {{ gib }} as gib_processed,
        {{ as_float('sum(queries.bytes_billed)') }} / {{ gib }} as gib_billed,
        {{ cost_totals('queries') }}
    from {{ ref('fct_queries') }} as queries
    where queries.attempt_id is not null
    group by queries.attempt_id

)

select
    attempts.attempt_id,
    attempts.invocation_id,
    attempts.project_name,
    attempts.target_name,
    attempts.job_name,
    attempts.status,
    attempts.started_at,
    attempts.duration_s,
    totals.execution_s,
    totals.slot_s,
    totals.slot_s / nullif(attempts.duration_s, 0) as parallelism,
    totals.gib_processed,
    totals.gib_billed,
    coalesce(totals.query_count, 0) as query_count,
    coalesce(totals.unknown_cost_count, 0) as unknown_cost_count,
    totals.credits,
    totals.cost,
    totals.cost_method
from {{ ref('fct_invocations') }} as attempts
left join totals on attempts.attempt_id = totals.attempt_id
