select
    attempt_id,
    node_id
from {{ ref('fct_node_executions') }}
where blocked_by is not null and (outcome != 'skipped' or blocked_by = node_id)
