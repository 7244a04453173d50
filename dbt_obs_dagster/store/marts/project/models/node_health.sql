{%- set described = [
    'materialized', 'domain', 'cadence', 'lane', 'owner', 'description', 'file_path', 'version',
    'source_name', 'attached_node_id', 'package_name', 'database_name', 'schema_name', 'identifier'
] -%}

with manifests as (

    select *
    from {{ ref('int_manifests') }}

),

last_results as (

    select *
    from {{ ref('int_last_results') }}

),

-- Every node of the latest manifest of each project and target.
nodes as (

    select
        manifests.project_key,
        manifests.target_key,
        raw_nodes.node_id,
        raw_nodes.name,
        {%- for column in described %}
            raw_nodes.{{ column }},
        {%- endfor %}
        raw_nodes.resource_type,
        coalesce(raw_nodes.never_runs, false) as never_runs,
        coalesce(raw_nodes.has_freshness, false) as has_freshness
    from manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as raw_nodes
        on manifests.snapshot_id = raw_nodes.snapshot_id

    union all

    -- Results that were ingested with no manifest are the only record of their nodes.
    select
        last_results.project_key,
        last_results.target_key,
        last_results.node_id,
        last_results.name,
        {%- for column in described %}
            {{ as_text('null') }} as {{ column }},
        {%- endfor %}
        last_results.resource_type,
        false as never_runs,
        false as has_freshness
    from last_results
    left join manifests
        on
            last_results.project_key = manifests.project_key
            and last_results.target_key = manifests.target_key
    where manifests.snapshot_id is null

),

-- The attempts that were to build or load a node and ended before reaching it, newest first.
unreached_attempts as (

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
    inner join {{ ref('int_distinct_attempts') }} as attempts
        on unreached.attempt_id = attempts.attempt_id

),

-- When each ephemeral model was last compiled into a node that ran.
compilations as (

    select
        attempts.project_key,
        attempts.target_key,
        compiled.node_id,
        max(attempts.finished_at) as compiled_at
    from {{ source('dbt_obs', 'raw_compiled_ephemerals') }} as compiled
    inner join {{ ref('int_distinct_attempts') }} as attempts
        on compiled.attempt_id = attempts.attempt_id
    group by attempts.project_key, attempts.target_key, compiled.node_id

),

-- How many of the tests on each node are failing, and how many have no known result.
test_counts as (

    select
        nodes.project_key,
        nodes.target_key,
        coalesce(nodes.attached_node_id, edges.parent_id) as node_id,
        count(
            distinct case when last_results.last_outcome = 'failure' then nodes.node_id end
        ) as failing,
        count(
            distinct case
                when coalesce(last_results.last_outcome, 'unknown') = 'unknown' then nodes.node_id
            end
        ) as not_run
    from nodes
    inner join manifests
        on
            nodes.project_key = manifests.project_key
            and nodes.target_key = manifests.target_key
    inner join {{ source('dbt_obs', 'raw_edges') }} as edges
        on manifests.snapshot_id = edges.snapshot_id and nodes.node_id = edges.child_id
    left join last_results
        on
            nodes.project_key = last_results.project_key
            and nodes.target_key = last_results.target_key
            and nodes.node_id = last_results.node_id
    where nodes.resource_type in ('test', 'unit_test')
    group by nodes.project_key, nodes.target_key, coalesce(nodes.attached_node_id, edges.parent_id)

),

-- Each node with its last result, its deadline, its test counts and its freshness.
health as (

    select
        nodes.node_id,
        nodes.name,
        nodes.resource_type,
        nullif(nodes.project_key, '') as project_name,
        nullif(nodes.target_key, '') as target_name,
        {%- for column in described %}
            {%- if column in ('cadence', 'lane') %}
                case
                    when schedules.node_id is null then nodes.{{ column }}
                    else schedules.{{ column }}
                end as {{ column }},
            {%- else %}
                nodes.{{ column }},
            {%- endif %}
        {%- endfor %}
        results.last_status,
        results.last_outcome,
        results.last_message,
        results.last_failures,
        results.blocked_by,
        results.last_attempt_id,
        results.last_attempt_at,
        results.last_success_attempt_id,
        results.last_success_at,
        results.last_success_duration_s,
        case
            when
                coalesce(unreached_attempts.finished_at > results.last_attempt_at, true)
                or nodes.resource_type = 'source'
                then unreached_attempts.attempt_id
        end as unreached_in,
        -- The deadline counts from the last build of the node, unless the node has moved to its
        -- current schedule since then.
        case
            when results.last_success_finished_at >= schedules.scheduled_at
                then coalesce(deadlines.due_at, results.next_due_at, schedules.first_due_at)
            else schedules.first_due_at
        end as due_at,
        coalesce(test_counts.failing, 0) as failing_tests,
        coalesce(test_counts.not_run, 0) as tests_not_run,
        schedules.job_name,
        case
            when not coalesce(results.last_success_finished_at >= schedules.scheduled_at, false)
                then schedules.scheduled_in
        end as scheduled_in,
        results.last_backfill_at,
        results.failed_hook_id,
        nodes.never_runs,
        results.failure_attempt_id,
        results.failure_at,
        results.failure_message,
        -- A passed check stays valid for as long as the source's first limit, or for a day if that
        -- limit is unknown.
        case
            when nodes.resource_type != 'source' then null
            when results.last_status = 'error' then 'stale'
            when results.last_outcome in ('failure', 'unknown') then 'check_failed'
            when
                {{ dbt.dateadd(
                    'second',
                    'coalesce(results.freshness_limit_s, 86400)',
                    'results.last_attempt_at'
                ) }} < {{ utc_now() }}
                then 'old'
            when results.last_outcome = 'warning' then 'late'
            when results.last_outcome = 'success' then 'fresh'
            when nodes.has_freshness then 'not_checked'
        end as freshness
    from nodes
    left join compilations
        on
            nodes.project_key = compilations.project_key
            and nodes.target_key = compilations.target_key
            and nodes.node_id = compilations.node_id
    -- An ephemeral model is never built, so its only result is an error, which counts until the
    -- model compiles again.
    left join last_results as results
        on
            nodes.project_key = results.project_key
            and nodes.target_key = results.target_key
            and nodes.node_id = results.node_id
            and (
                coalesce(nodes.materialized, '') != 'ephemeral'
                or (
                    results.last_outcome = 'failure'
                    and coalesce(compilations.compiled_at < results.last_attempt_at, true)
                )
            )
    left join unreached_attempts
        on
            nodes.project_key = unreached_attempts.project_key
            and nodes.target_key = unreached_attempts.target_key
            and nodes.node_id = unreached_attempts.node_id
            and unreached_attempts.recency = 1
    left join {{ ref('int_schedules') }} as schedules
        on
            nodes.project_key = schedules.project_key
            and nodes.target_key = schedules.target_key
            and nodes.node_id = schedules.node_id
    left join {{ source('dbt_obs', 'raw_deadlines') }} as deadlines
        on
            results.last_success_attempt_id = deadlines.attempt_id
            and schedules.job_name = deadlines.job_name
    left join test_counts
        on
            nodes.project_key = test_counts.project_key
            and nodes.target_key = test_counts.target_key
            and nodes.node_id = test_counts.node_id
    where
        nodes.resource_type in (
            'model', 'seed', 'snapshot', 'source', 'test', 'unit_test', 'exposure', 'operation',
            'function'
        )

)

select
    health.*,
    coalesce(health.due_at < {{ utc_now() }}, false) as is_overdue
from health
