{%- set model = 'partition by project_name, target_name, node_id' -%}

-- Only ordinary builds count, because a failure, a no-op, a full refresh or a chosen range of event
-- time says nothing about the usual duration.
with builds as (

    select
        attempts.project_name,
        attempts.target_name,
        results.node_id,
        results.attempt_id,
        results.reported_at,
        results.duration_s,
        results.rows_affected,
        results.checksum
    from {{ source('dbt_obs', 'raw_node_results') }} as results
    inner join {{ ref('int_recent_attempts') }} as attempts
        on results.attempt_id = attempts.attempt_id
    where
        results.resource_type = 'model'
        and results.status = 'success'
        and results.duration_s is not null
        and not attempts.full_refresh
        and results.event_time_end is null
        and {{ is_recent('results.reported_at') }}

),

ranked as (

    select
        project_name,
        target_name,
        node_id,
        reported_at,
        duration_s,
        rows_affected,
        row_number() over ({{ model }} order by reported_at desc, attempt_id asc) as recency,
        ntile(3) over ({{ model }} order by reported_at desc, attempt_id asc) as third,
        checksum != lead(checksum) over (
            {{ model }} order by reported_at desc, attempt_id asc
        ) as changed,
        row_number() over ({{ model }} order by duration_s) as speed_rank,
        count(*) over ({{ model }}) as run_count
    from builds

),

with_medians as (

    select
        ranked.*,
        avg(
            case
                when
                    2 * ranked.speed_rank between ranked.run_count and ranked.run_count + 2
                    then ranked.duration_s
            end
        ) over ({{ model }}) as median_s
    from ranked

),

-- How many of the latest builds in a row were slow.
with_streaks as (

    select
        runs.*,
        min(
            case
                when
                    runs.duration_s < runs.median_s * thresholds.regression_factor
                    or runs.duration_s < runs.median_s + thresholds.regression_seconds
                    then runs.recency - 1
            end
        ) over ({{ model }}) as slow_runs
    from with_medians as runs
    cross join {{ ref('int_thresholds') }} as thresholds

)

select
    node_id,
    project_name,
    target_name,
    max(run_count) as run_count,
    max(median_s) as median_s,
    max(case when recency = 1 then duration_s end) as last_s,
    coalesce(max(slow_runs), 0) as slow_runs,
    max(case when recency = slow_runs then reported_at end) as slow_since,
    max(case when recency = slow_runs then cast(changed as integer) end) = 1 as sql_changed,
    -- Each third of the builds is measured by its minimum, which one slow build does not change.
    {%- for label in ['early', 'middle', 'late'] %}
        min(case when third = {{ 4 - loop.index }} then duration_s end) as {{ label }}_s,
        min(case when third = {{ 4 - loop.index }} then rows_affected end) as {{ label }}_rows,
    {%- endfor %}
    min(reported_at) as first_run_at
from with_streaks
group by node_id, project_name, target_name
