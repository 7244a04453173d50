{%- set described = [
    'materialized', 'domain', 'cadence', 'lane', 'owner', 'description', 'file_path', 'version',
    'source_name', 'attached_node_id'
] -%}

-- Of the attempts in which the same nodes had the same outcomes, only the last can hold a node's
-- last result or last success. Most runs repeat another, so this reads little of a long history.
with ranked_attempts as (

    select
        attempt_id,
        finished_at,
        coalesce(project_name, '') as project_key,
        coalesce(target_name, '') as target_key,
        row_number() over (
            partition by project_name, target_name, outcome_set_id
            order by finished_at desc, attempt_id asc
        ) as recency
    from {{ source('dbt_obs', 'raw_attempts') }}

),

attempts as (

    select *
    from ranked_attempts
    where recency = 1

),

-- Written out for each of its two readers. Shared, all of its rows would be held in memory.
{%- for copy in ['reports', 'full_reports'] %}

    {{ copy }} as (

        select
            attempts.project_key,
            attempts.target_key,
            results.attempt_id,
            results.node_id,
            results.name,
            results.resource_type,
            results.status,
            results.outcome,
            results.message,
            results.failures,
            results.blocked_by,
            results.duration_s,
            results.reported_at,
            results.next_due_at
        from {{ source('dbt_obs', 'raw_node_results') }} as results
        inner join attempts on results.attempt_id = attempts.attempt_id

        union all

        select
            attempts.project_key,
            attempts.target_key,
            checks.attempt_id,
            checks.node_id,
            checks.name,
            'source' as resource_type,
            checks.status,
            checks.outcome,
            checks.message,
            {{ as_integer('null') }} as failures,
            {{ as_text('null') }} as blocked_by,
            {{ as_float('null') }} as duration_s,
            checks.checked_at as reported_at,
            null as next_due_at
        from {{ source('dbt_obs', 'raw_source_freshness') }} as checks
        inner join attempts on checks.attempt_id = attempts.attempt_id

    ),
{%- endfor %}

histories as (

    select
        project_key,
        target_key,
        node_id,
        max(name) as name,
        max(resource_type) as resource_type,
        -- A skipped check says nothing new, so its verdict stands. A skipped model is news.
        max(
            case
                when
                    resource_type not in ('test', 'unit_test', 'source')
                    or outcome not in ('skipped', 'interrupted')
                    then reported_at
            end
        ) as last_reported_at,
        max(case when outcome = 'success' then reported_at end) as last_success_at
    from reports
    group by project_key, target_key, node_id

),

moments as (

    select
        project_key,
        target_key,
        node_id,
        last_reported_at as reported_at,
        'result' as last_what
    from histories

    union all

    select
        project_key,
        target_key,
        node_id,
        last_success_at as reported_at,
        'success' as last_what
    from histories

),

last_reports as (

    select
        full_reports.*,
        moments.last_what,
        row_number() over (
            partition by moments.project_key, moments.target_key, moments.node_id, moments.last_what
            order by full_reports.attempt_id
        ) as tiebreak
    from full_reports
    inner join moments
        on
            full_reports.project_key = moments.project_key
            and full_reports.target_key = moments.target_key
            and full_reports.node_id = moments.node_id
            and full_reports.reported_at = moments.reported_at
    where moments.last_what = 'result' or full_reports.outcome = 'success'

),

last_results as (

    select *
    from last_reports
    where last_what = 'result' and tiebreak = 1

),

last_successes as (

    select *
    from last_reports
    where last_what = 'success' and tiebreak = 1

),

misses as (

    select
        attempts.project_key,
        attempts.target_key,
        attempts.attempt_id,
        attempts.finished_at,
        unreached.node_id,
        row_number() over (
            partition by attempts.project_key, attempts.target_key, unreached.node_id
            order by attempts.finished_at desc, attempts.attempt_id asc
        ) as recency
    from {{ source('dbt_obs', 'raw_unreached_nodes') }} as unreached
    inner join attempts on unreached.attempt_id = attempts.attempt_id

),

-- A model that has never been built is due one tick after it was first seen.
first_deadlines as (

    select
        node_id,
        coalesce(lane, cadence) as job_name,
        min(first_due_at) as due_at
    from {{ source('dbt_obs', 'raw_nodes') }}
    where first_due_at is not null
    group by node_id, coalesce(lane, cadence)

),

manifests as (

    select *
    from {{ ref('int_manifests') }}

),

nodes as (

    select
        manifests.project_key,
        manifests.target_key,
        raw_nodes.node_id,
        raw_nodes.name,
        {%- for column in described %}
            raw_nodes.{{ column }},
        {%- endfor %}
        raw_nodes.resource_type
    from manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as raw_nodes
        on manifests.snapshot_id = raw_nodes.snapshot_id

    union all

    -- Results that were ingested with no manifest.
    select
        histories.project_key,
        histories.target_key,
        histories.node_id,
        histories.name,
        {%- for column in described %}
            {{ as_text('null') }} as {{ column }},
        {%- endfor %}
        histories.resource_type
    from histories
    left join manifests
        on
            histories.project_key = manifests.project_key
            and histories.target_key = manifests.target_key
    where manifests.snapshot_id is null

),

failing_tests as (

    select
        manifests.project_key,
        manifests.target_key,
        coalesce(tests.attached_node_id, edges.parent_id) as node_id,
        count(distinct tests.node_id) as test_count
    from manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as tests
        on manifests.snapshot_id = tests.snapshot_id
    inner join {{ source('dbt_obs', 'raw_edges') }} as edges
        on tests.snapshot_id = edges.snapshot_id and tests.node_id = edges.child_id
    inner join last_results
        on
            manifests.project_key = last_results.project_key
            and manifests.target_key = last_results.target_key
            and tests.node_id = last_results.node_id
    where tests.resource_type in ('test', 'unit_test') and last_results.outcome = 'failure'
    group by
        manifests.project_key,
        manifests.target_key,
        coalesce(tests.attached_node_id, edges.parent_id)

),

health as (

    select
        nodes.node_id,
        nodes.name,
        nodes.resource_type,
        nullif(nodes.project_key, '') as project_name,
        nullif(nodes.target_key, '') as target_name,
        {%- for column in described %}
            nodes.{{ column }},
        {%- endfor %}
        last_results.status as last_status,
        last_results.outcome as last_outcome,
        last_results.message as last_message,
        last_results.failures as last_failures,
        last_results.blocked_by,
        last_results.attempt_id as last_attempt_id,
        histories.last_reported_at as last_attempt_at,
        last_successes.attempt_id as last_success_attempt_id,
        histories.last_success_at,
        last_successes.duration_s as last_success_duration_s,
        case
            when
                coalesce(misses.finished_at > histories.last_reported_at, true)
                or nodes.resource_type = 'source'
                then misses.attempt_id
        end as unreached_in,
        case
            when first_deadlines.due_at is not null
                then coalesce(last_successes.next_due_at, first_deadlines.due_at)
        end as due_at,
        coalesce(failing_tests.test_count, 0) as failing_tests
    from nodes
    -- An ephemeral model is never built, though dbt 2.0 reports it as skipped.
    left join histories
        on
            nodes.project_key = histories.project_key
            and nodes.target_key = histories.target_key
            and nodes.node_id = histories.node_id
            and coalesce(nodes.materialized, '') != 'ephemeral'
    left join last_results
        on
            histories.project_key = last_results.project_key
            and histories.target_key = last_results.target_key
            and histories.node_id = last_results.node_id
    left join last_successes
        on
            histories.project_key = last_successes.project_key
            and histories.target_key = last_successes.target_key
            and histories.node_id = last_successes.node_id
    left join misses
        on
            nodes.project_key = misses.project_key
            and nodes.target_key = misses.target_key
            and nodes.node_id = misses.node_id
            and misses.recency = 1
    left join first_deadlines
        on
            nodes.node_id = first_deadlines.node_id
            and coalesce(nodes.lane, nodes.cadence) = first_deadlines.job_name
            and nodes.materialized != 'ephemeral'
    left join failing_tests
        on
            nodes.project_key = failing_tests.project_key
            and nodes.target_key = failing_tests.target_key
            and nodes.node_id = failing_tests.node_id
    where
        nodes.resource_type in
        ('model', 'seed', 'snapshot', 'source', 'test', 'unit_test', 'exposure')

)

select
    health.*,
    coalesce(health.due_at < {{ utc_now() }}, false) as is_overdue
from health
