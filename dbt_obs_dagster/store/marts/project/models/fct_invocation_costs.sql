{%- set gib = 1073741824 -%}
{%- set floats = ['execution_s', 'credits', 'cost'] -%}
{%- set integers = ['slot_ms', 'bytes_scanned', 'bytes_billed'] -%}

-- An attempt may have no statement. Unlike an outer join, a union lets a filter on the start
-- apply before the grouping.
with parts as (

    select
        attempt_id,
        attempt_started_at,
        {%- for column in floats + integers %}
            {{ column }},
        {%- endfor %}
        query_count,
        unknown_cost_count,
        cost_method
    from {{ ref('int_statement_costs') }}
    where attempt_id is not null

    union all

    select
        attempt_id,
        started_at as attempt_started_at,
        {%- for column in floats %}
            {{ as_float('null') }} as {{ column }},
        {%- endfor %}
        {%- for column in integers %}
            {{ as_integer('null') }} as {{ column }},
        {%- endfor %}
        0 as query_count,
        0 as unknown_cost_count,
        {{ as_text('null') }} as cost_method
    from {{ source('dbt_obs', 'raw_attempts') }}

),

totals as (

    select
        parts.attempt_id,
        parts.attempt_started_at,
        sum(parts.execution_s) as execution_s,
        {{ as_float(known_sum('parts', 'slot_ms')) }} / 1000 as slot_s,
        {{ as_float(known_sum('parts', 'bytes_scanned')) }} / {{ gib }} as gib_processed,
        {{ as_float(known_sum('parts', 'bytes_billed')) }} / {{ gib }} as gib_billed,
        {{ cost_totals('parts') }}
    from parts
    group by parts.attempt_id, parts.attempt_started_at

)

select
    totals.attempt_id,
    attempts.invocation_id,
    attempts.project_name,
    attempts.target_name,
    attempts.job_name,
    attempts.status,
    totals.attempt_started_at as started_at,
    attempts.duration_s,
    totals.execution_s,
    totals.slot_s,
    totals.slot_s / nullif(attempts.duration_s, 0) as parallelism,
    totals.gib_processed,
    totals.gib_billed,
    totals.query_count,
    totals.unknown_cost_count,
    totals.credits,
    totals.cost,
    totals.cost_method
from totals
inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on totals.attempt_id = attempts.attempt_id
