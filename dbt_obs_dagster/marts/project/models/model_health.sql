select
    node_id,
    name,
    project_name,
    target_name,
    materialized,
    domain,
    cadence,
    lane,
    owner,
    last_status,
    last_outcome,
    last_message,
    blocked_by,
    last_attempt_id,
    last_attempt_at,
    last_success_at,
    last_success_duration_s,
    due_at,
    failing_tests,
    is_overdue
from {{ ref('node_health') }}
where resource_type = 'model'
