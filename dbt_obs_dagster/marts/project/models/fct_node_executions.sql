select
    results.attempt_id,
    attempts.invocation_id,
    attempts.project_name,
    attempts.target_name,
    attempts.job_name,
    results.node_id,
    results.name,
    results.resource_type,
    results.status,
    results.outcome,
    results.message,
    results.blocked_by,
    results.domain,
    results.cadence,
    results.thread,
    results.started_at,
    results.finished_at,
    results.duration_s,
    results.reported_at,
    results.next_due_at,
    results.failures,
    results.rows_affected,
    results.checksum,
    results.compiled_sql
from {{ source('dbt_obs', 'raw_node_results') }} as results
inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on results.attempt_id = attempts.attempt_id
