{#
    The rows of `model_durations`. Putting a model's builds in order is most of the work, so
    `model_advice` asks for it `only_if` the model's `medians` could earn advice.
#}
{% macro durations(results, attempts, thresholds, only_if='true') -%}
{%- set model = 'partition by project_key, target_key, node_id' -%}

with builds as (

    select
        coalesce(attempts.project_name, '') as project_key,
        coalesce(attempts.target_name, '') as target_key,
        results.node_id,
        results.attempt_id,
        results.reported_at,
        results.duration_s,
        results.rows_affected,
        results.checksum
    from {{ results }} as results
    inner join {{ attempts }} as attempts
        on results.attempt_id = attempts.attempt_id
    where
        results.resource_type = 'model'
        and results.is_ordinary
        and {{ is_recent('results.reported_at') }}

),

medians as (

    select
        project_key,
        target_key,
        node_id,
        count(*) as run_count,
        {{ median('duration_s') }} as median_s,
        max(duration_s) as longest_s
    from builds
    group by project_key, target_key, node_id

),

with_medians as (

    select
        builds.*,
        medians.run_count,
        medians.median_s
    from builds
    inner join medians
        on
            builds.project_key = medians.project_key
            and builds.target_key = medians.target_key
            and builds.node_id = medians.node_id
    cross join {{ thresholds }} as thresholds
    where {{ only_if }}

),

ranked as (

    select
        project_key,
        target_key,
        node_id,
        reported_at,
        duration_s,
        rows_affected,
        run_count,
        median_s,
        row_number() over ({{ model }} order by reported_at desc, attempt_id asc) as recency,
        ntile(3) over ({{ model }} order by reported_at desc, attempt_id asc) as third,
        checksum != lead(checksum) over (
            {{ model }} order by reported_at desc, attempt_id asc
        ) as changed
    from with_medians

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
    from ranked as runs
    cross join {{ thresholds }} as thresholds

)

select
    node_id,
    nullif(project_key, '') as project_name,
    nullif(target_key, '') as target_name,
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
group by node_id, project_key, target_key
{%- endmacro %}
