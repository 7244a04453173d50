{%- set model = 'partition by project_key, target_key, node_id' -%}

-- The rule is described in domain/overdue.py. These are the attempts that know the schedules.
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

-- Where each snapshot put each of today's models. The job is '' if it had no schedule there.
placements as (

    select
        snapshots.*,
        today.node_id,
        placed.cadence,
        placed.lane,
        placed.timetable,
        placed.first_due_at,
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
        on snapshots.snapshot_id = placed.snapshot_id and today.node_id = placed.node_id
    -- A deployment has no say over what its selector leaves out.
    where
        coalesce(placed.is_selected, true)
        and today.resource_type in ('model', 'seed', 'snapshot')

),

compared as (

    select
        *,
        first_value(cadence) over ({{ model }} order by recency) as latest_cadence,
        first_value(lane) over ({{ model }} order by recency) as latest_lane,
        job_name != first_value(job_name) over ({{ model }} order by recency)
        or timetable != first_value(timetable) over ({{ model }} order by recency) as differs
    from placements

),

-- When each model was last on another schedule, or on none.
moves as (

    select
        *,
        max(case when differs then last_used_at end) over ({{ model }}) as moved_after,
        coalesce(min(case when differs then recency end) over ({{ model }}), 0) as moved_from
    from compared

),

since_the_move as (

    select *
    from moves
    where job_name != '' and (moved_from = 0 or recency < moved_from)

),

-- Many models move at once, so the attempts are searched once for each move.
distinct_moves as (

    select distinct
        project_key,
        target_key,
        snapshot_id,
        moved_from,
        moved_after
    from since_the_move

),

first_attempts as (

    select
        attempts.*,
        distinct_moves.moved_from,
        row_number() over (
            partition by
                attempts.project_key, attempts.target_key, attempts.snapshot_id,
                distinct_moves.moved_from
            order by attempts.finished_at, attempts.attempt_id
        ) as turn
    from distinct_moves
    inner join attempts
        on
            distinct_moves.project_key = attempts.project_key
            and distinct_moves.target_key = attempts.target_key
            and distinct_moves.snapshot_id = attempts.snapshot_id
    where distinct_moves.moved_from = 0 or attempts.finished_at >= distinct_moves.moved_after

),

starts as (

    select
        placed.*,
        first_attempts.attempt_id,
        first_attempts.finished_at,
        row_number() over (
            partition by placed.project_key, placed.target_key, placed.node_id
            order by first_attempts.finished_at, first_attempts.attempt_id
        ) as turn
    from since_the_move as placed
    inner join first_attempts
        on
            placed.project_key = first_attempts.project_key
            and placed.target_key = first_attempts.target_key
            and placed.snapshot_id = first_attempts.snapshot_id
            and placed.moved_from = first_attempts.moved_from
    where first_attempts.turn = 1

)

select
    starts.project_key,
    starts.target_key,
    starts.node_id,
    starts.job_name,
    starts.latest_cadence as cadence,
    starts.latest_lane as lane,
    starts.attempt_id as scheduled_in,
    starts.finished_at as scheduled_at,
    -- An attempt that an earlier release loaded has no rows in raw_deadlines.
    coalesce(deadlines.due_at, starts.first_due_at) as first_due_at
from starts
left join {{ source('dbt_obs', 'raw_deadlines') }} as deadlines
    on starts.attempt_id = deadlines.attempt_id and starts.job_name = deadlines.job_name
where starts.turn = 1
