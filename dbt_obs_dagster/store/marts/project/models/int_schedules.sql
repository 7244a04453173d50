{%- set model = 'partition by project_key, target_key, node_id' -%}

-- The rule is described in domain/state/schedules.py. These are the attempts that recorded the
-- schedules.
with attempts as (

    select
        attempt_id,
        snapshot_id,
        finished_at,
        coalesce(project_name, '') as project_key,
        coalesce(target_name, '') as target_key
    from {{ source('dbt_obs', 'raw_attempts') }}
    where snapshot_id is not null and not is_ingested and coalesce(command, '') != 'load'

),

snapshots as (

    select
        project_key,
        target_key,
        snapshot_id,
        max(finished_at) as last_used_at,
        row_number() over (
            partition by project_key, target_key order by max(finished_at) desc, snapshot_id asc
        ) as recency
    from attempts
    group by project_key, target_key, snapshot_id

),

-- The job that each manifest snapshot gave each current model. It is '' if there was no schedule.
placements as (

    select
        snapshots.*,
        today.node_id,
        placed.cadence,
        placed.lane,
        placed.timetable,
        case
            when placed.first_due_at is null then '' else coalesce(placed.lane, placed.cadence)
        end as job_name
    from {{ ref('int_manifests') }} as manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as today
        on manifests.snapshot_id = today.snapshot_id
    inner join snapshots
        on
            manifests.project_key = snapshots.project_key
            and manifests.target_key = snapshots.target_key
    left join {{ source('dbt_obs', 'raw_nodes') }} as placed
        on
            snapshots.snapshot_id = placed.snapshot_id and today.node_id = placed.node_id
            and placed.resource_type in ('model', 'seed', 'snapshot')
    -- A snapshot is ignored for the models that its selector leaves out.
    where
        coalesce(placed.is_selected, true)
        and today.resource_type in ('model', 'seed', 'snapshot')

),

-- Few snapshots change the schedule of a model, so this leaves about one row for each model.
schedules as (

    select
        project_key,
        target_key,
        node_id,
        job_name,
        cadence,
        lane,
        timetable,
        min(recency) as recency,
        max(last_used_at) as last_used_at
    from placements
    group by project_key, target_key, node_id, job_name, cadence, lane, timetable

),

compared as (

    select
        *,
        row_number() over ({{ model }} order by recency) as turn,
        job_name != first_value(job_name) over ({{ model }} order by recency)
        or timetable != first_value(timetable) over ({{ model }} order by recency) as differs
    from schedules

),

-- Each model's current schedule, and when it last had another or none. A moved_from of 0 means
-- never.
moves as (

    select
        project_key,
        target_key,
        node_id,
        max(case when turn = 1 then job_name end) as job_name,
        max(case when turn = 1 then cadence end) as cadence,
        max(case when turn = 1 then lane end) as lane,
        coalesce(min(case when differs then recency end), 0) as moved_from,
        max(case when differs then last_used_at end) as moved_after
    from compared
    group by project_key, target_key, node_id

),

-- Many models move at once, so the attempts are searched once for each move.
distinct_moves as (

    select distinct
        project_key,
        target_key,
        moved_from,
        moved_after
    from moves

),

first_uses as (

    select
        attempts.project_key,
        attempts.target_key,
        attempts.snapshot_id,
        distinct_moves.moved_from,
        min(attempts.finished_at) as first_used_at
    from distinct_moves
    inner join attempts
        on
            distinct_moves.project_key = attempts.project_key
            and distinct_moves.target_key = attempts.target_key
    where distinct_moves.moved_from = 0 or attempts.finished_at > distinct_moves.moved_after
    group by
        attempts.project_key, attempts.target_key, attempts.snapshot_id, distinct_moves.moved_from

),

starts as (

    select
        moves.project_key,
        moves.target_key,
        moves.node_id,
        moves.job_name,
        moves.cadence,
        moves.lane,
        min(first_uses.first_used_at) as scheduled_at
    from moves
    inner join placements
        on
            moves.project_key = placements.project_key
            and moves.target_key = placements.target_key
            and moves.node_id = placements.node_id
    inner join first_uses
        on
            placements.project_key = first_uses.project_key
            and placements.target_key = first_uses.target_key
            and placements.snapshot_id = first_uses.snapshot_id
            and moves.moved_from = first_uses.moved_from
    where moves.job_name != ''
    group by
        moves.project_key, moves.target_key, moves.node_id, moves.job_name, moves.cadence,
        moves.lane

)

select
    starts.project_key,
    starts.target_key,
    starts.node_id,
    starts.job_name,
    starts.cadence,
    starts.lane,
    min(attempts.attempt_id) as scheduled_in,
    starts.scheduled_at,
    -- An attempt from version 1 of the store has no rows in raw_deadlines.
    min(coalesce(deadlines.due_at, nodes.first_due_at)) as first_due_at
from starts
inner join attempts
    on
        starts.project_key = attempts.project_key
        and starts.target_key = attempts.target_key
        and starts.scheduled_at = attempts.finished_at
inner join {{ source('dbt_obs', 'raw_nodes') }} as nodes
    on
        attempts.snapshot_id = nodes.snapshot_id and starts.node_id = nodes.node_id
        and nodes.resource_type in ('model', 'seed', 'snapshot')
left join {{ source('dbt_obs', 'raw_deadlines') }} as deadlines
    on attempts.attempt_id = deadlines.attempt_id and starts.job_name = deadlines.job_name
group by
    starts.project_key, starts.target_key, starts.node_id, starts.job_name, starts.cadence,
    starts.lane, starts.scheduled_at
