-- Of the attempts in which the same nodes had the same outcomes, only the last can hold a node's
-- last result or last success. Most runs repeat another, so this keeps little of a long history.
with ranked_attempts as (

    select
        attempt_id,
        finished_at,
        failed_hook_id,
        coalesce(project_name, '') as project_key,
        coalesce(target_name, '') as target_key,
        row_number() over (
            partition by project_name, target_name, outcome_set_id
            order by finished_at desc, attempt_id asc
        ) as recency
    from {{ source('dbt_obs', 'raw_attempts') }}

)

select
    project_key,
    target_key,
    attempt_id,
    finished_at,
    failed_hook_id
from ranked_attempts
where recency = 1
