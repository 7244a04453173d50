with reports as (

    select
        attempt_id,
        node_id,
        name,
        resource_type,
        status,
        outcome,
        message,
        failures,
        blocked_by,
        duration_s,
        reported_at,
        next_due_at,
        coalesce(is_backfill, false) as is_backfill,
        {{ as_integer('null') }} as freshness_limit_s
    from {{ source('dbt_obs', 'raw_node_results') }}

    union all

    select
        attempt_id,
        node_id,
        name,
        'source' as resource_type,
        status,
        outcome,
        message,
        {{ as_integer('null') }} as failures,
        {{ as_text('null') }} as blocked_by,
        {{ as_float('null') }} as duration_s,
        checked_at as reported_at,
        null as next_due_at,
        false as is_backfill,
        coalesce(warn_after_s, error_after_s) as freshness_limit_s
    from {{ source('dbt_obs', 'raw_source_freshness') }}

)

select
    attempts.project_key,
    attempts.target_key,
    attempts.finished_at as attempt_finished_at,
    attempts.failed_hook_id,
    reports.*
from reports
inner join {{ ref('int_distinct_attempts') }} as attempts
    on reports.attempt_id = attempts.attempt_id
