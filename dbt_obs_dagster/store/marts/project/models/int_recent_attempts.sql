-- The window is counted back from each target's last attempt and not from today, so that old
-- ingested artifacts have a history too.
with attempts as (

    select
        attempt_id,
        project_name,
        target_name,
        full_refresh,
        started_at,
        finished_at,
        max(finished_at) over (partition by project_name, target_name) as last_finished_at
    from {{ source('dbt_obs', 'raw_attempts') }}

)

select
    attempts.attempt_id,
    attempts.project_name,
    attempts.target_name,
    attempts.full_refresh,
    attempts.started_at,
    attempts.finished_at
from attempts
cross join {{ ref('int_thresholds') }} as thresholds
where
    {{ dbt.dateadd('day', as_integer('thresholds.history_days'), 'attempts.finished_at') }}
    >= attempts.last_finished_at
