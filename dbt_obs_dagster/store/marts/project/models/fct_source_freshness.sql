select
    checks.attempt_id,
    attempts.invocation_id,
    attempts.project_name,
    coalesce(attempts.job_target, attempts.target_name) as target_name,
    checks.node_id,
    checks.name,
    checks.domain,
    checks.status,
    checks.outcome,
    checks.message,
    checks.max_loaded_at,
    checks.checked_at,
    checks.age_s,
    checks.warn_after_s,
    checks.error_after_s
from {{ source('dbt_obs', 'raw_source_freshness') }} as checks
inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on checks.attempt_id = attempts.attempt_id
