with slas as (

    select
        job_name,
        max(threshold) * 60 as sla_s
    from {{ source('dbt_obs', 'raw_thresholds') }}
    where
        threshold_name = 'sla_minutes'
        and version = (
            select max(latest.version) from {{ source('dbt_obs', 'raw_thresholds') }} as latest
        )
    group by job_name

),

attempts as (

    select
        raw_attempts.*,
        coalesce(raw_attempts.threads, raw_attempts.threads_used) as thread_count,
        case
            when raw_attempts.span_s > raw_attempts.duration_s then 0
            else raw_attempts.duration_s - raw_attempts.span_s
        end as overhead_s
    from {{ source('dbt_obs', 'raw_attempts') }} as raw_attempts

)

select
    attempts.attempt_id,
    attempts.invocation_id,
    attempts.project_name,
    attempts.target_name,
    attempts.job_name,
    attempts.command,
    attempts.status,
    attempts.error_message,
    attempts.dagster_run_id,
    attempts.full_refresh,
    attempts.is_ingested,
    attempts.started_at,
    attempts.finished_at,
    attempts.duration_s,
    attempts.node_count,
    attempts.thread_count as threads,
    attempts.busy_s,
    attempts.overhead_s,
    -- dbt times a node's set-up too, so its durations can add up to a little more than the span.
    case
        when attempts.busy_s > attempts.thread_count * attempts.span_s then 1
        else attempts.busy_s / nullif(attempts.thread_count * attempts.span_s, 0)
    end as thread_utilization,
    attempts.critical_path,
    attempts.critical_path_s,
    case
        when attempts.overhead_s + attempts.critical_path_s > attempts.duration_s
            then attempts.duration_s
        else attempts.overhead_s + attempts.critical_path_s
    end as shortest_possible_s,
    slas.sla_s,
    coalesce(attempts.run_duration_s, attempts.duration_s) > slas.sla_s as sla_breached,
    coalesce(attempts.run_duration_s, attempts.duration_s) as run_duration_s,
    coalesce(attempts.try_number, 1) as try_number,
    coalesce(attempts.first_attempt_id, attempts.attempt_id) as first_attempt_id,
    coalesce(attempts.has_next_try, false) as has_next_try
from attempts
left join slas on attempts.job_name = slas.job_name
