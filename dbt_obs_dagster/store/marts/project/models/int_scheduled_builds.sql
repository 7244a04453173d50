with current_models as (

    select distinct
        manifests.project_key,
        manifests.target_key,
        nodes.node_id,
        nodes.domain
    from {{ ref('int_manifests') }} as manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as nodes
        on manifests.snapshot_id = nodes.snapshot_id

),

-- Models are listed together, so that a reader's rows grow with the runs and not with the models.
-- The deadline is among the keys so that a filter on it applies before the grouping.
groups_of_models as (

    select
        attempt_id,
        domain,
        coalesce(lane, cadence) as scheduled_by,
        next_due_at,
        false as is_start,
        {{ dbt.listagg('node_id', "'/'") }} as node_ids
    from {{ source('dbt_obs', 'raw_node_results') }}
    where next_due_at is not null
    group by attempt_id, domain, lane, cadence, next_due_at

    union all

    select
        schedules.scheduled_in as attempt_id,
        nodes.domain,
        schedules.job_name as scheduled_by,
        schedules.first_due_at as next_due_at,
        true as is_start,
        {{ dbt.listagg('nodes.node_id', "'/'") }} as node_ids
    from {{ ref('int_schedules') }} as schedules
    inner join current_models as nodes
        on
            schedules.project_key = nodes.project_key
            and schedules.target_key = nodes.target_key
            and schedules.node_id = nodes.node_id
    group by schedules.scheduled_in, nodes.domain, schedules.job_name, schedules.first_due_at

),

timetables as (

    select distinct
        snapshot_id,
        coalesce(lane, cadence) as scheduled_by,
        timetable
    from {{ source('dbt_obs', 'raw_nodes') }}
    where timetable is not null

)

select
    attempts.project_name,
    attempts.target_name,
    attempts.job_name,
    attempts.finished_at,
    models.domain,
    models.scheduled_by,
    timetables.timetable,
    models.next_due_at,
    models.is_start,
    models.node_ids
from groups_of_models as models
inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on models.attempt_id = attempts.attempt_id
left join timetables
    on
        attempts.snapshot_id = timetables.snapshot_id
        and models.scheduled_by = timetables.scheduled_by
