-- A scope is a project and a target. Unknown ones become '', so that they can be joined on.
with bundles as (

    select
        bundle_id,
        snapshot_id,
        seen_at,
        loaded_at,
        coalesce(project_name, '') as project_key,
        coalesce(target_name, '') as target_key
    from {{ source('dbt_obs', 'raw_bundles') }}

),

executions as (

    select
        attempt_id,
        node_id,
        name,
        resource_type,
        status,
        outcome,
        message,
        blocked_by,
        duration_s,
        reported_at,
        next_due_at,
        coalesce(project_name, '') as project_key,
        coalesce(target_name, '') as target_key
    from {{ ref('fct_node_executions') }}

),

scope_attempts as (

    select
        bundles.project_key,
        bundles.target_key,
        count(attempts.attempt_id) as attempt_count
    from bundles
    left join {{ ref('fct_invocations') }} as attempts on bundles.bundle_id = attempts.attempt_id
    group by bundles.project_key, bundles.target_key

),

-- A manifest that came without a run makes a scope only while its project has no other.
scopes as (

    select
        project_key,
        target_key
    from scope_attempts
    where
        attempt_count > 0
        or project_key not in (
            select attempted.project_key
            from scope_attempts as attempted
            where attempted.attempt_count > 0
        )

),

ranked_manifests as (

    select
        bundles.project_key,
        bundles.target_key,
        bundles.snapshot_id,
        row_number() over (
            partition by bundles.project_key, bundles.target_key
            order by bundles.seen_at desc, bundles.loaded_at desc, bundles.snapshot_id asc
        ) as recency
    from bundles
    inner join scopes
        on bundles.project_key = scopes.project_key and bundles.target_key = scopes.target_key
    where bundles.snapshot_id is not null

),

manifests as (

    select
        project_key,
        target_key,
        snapshot_id
    from ranked_manifests
    where recency = 1

),

histories as (

    select
        project_key,
        target_key,
        node_id,
        max(name) as name,
        max(resource_type) as resource_type,
        -- A skipped test says nothing new, so its verdict stands. A skipped model is news.
        max(
            case
                when resource_type = 'model' or outcome not in ('skipped', 'interrupted')
                    then reported_at
            end
        ) as last_reported_at,
        max(case when outcome = 'success' then reported_at end) as last_success_at
    from executions
    where resource_type in ('model', 'test', 'unit_test')
    group by project_key, target_key, node_id

),

ranked_results as (

    select
        executions.project_key,
        executions.target_key,
        executions.node_id,
        executions.attempt_id,
        executions.status,
        executions.outcome,
        executions.message,
        executions.blocked_by,
        row_number() over (
            partition by executions.project_key, executions.target_key, executions.node_id
            order by executions.attempt_id
        ) as tiebreak
    from executions
    inner join histories
        on
            executions.project_key = histories.project_key
            and executions.target_key = histories.target_key
            and executions.node_id = histories.node_id
            and executions.reported_at = histories.last_reported_at

),

last_results as (

    select *
    from ranked_results
    where tiebreak = 1

),

last_successes as (

    select
        executions.project_key,
        executions.target_key,
        executions.node_id,
        max(executions.duration_s) as duration_s,
        max(executions.next_due_at) as next_due_at
    from executions
    inner join histories
        on
            executions.project_key = histories.project_key
            and executions.target_key = histories.target_key
            and executions.node_id = histories.node_id
            and executions.reported_at = histories.last_success_at
    where executions.resource_type = 'model' and executions.outcome = 'success'
    group by executions.project_key, executions.target_key, executions.node_id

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

models as (

    select
        manifests.project_key,
        manifests.target_key,
        nodes.node_id,
        nodes.name,
        nodes.materialized,
        nodes.domain,
        nodes.cadence,
        nodes.lane,
        nodes.owner
    from manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as nodes
        on manifests.snapshot_id = nodes.snapshot_id
    where nodes.resource_type = 'model'

    union all

    -- Run results that were ingested with no manifest.
    select
        histories.project_key,
        histories.target_key,
        histories.node_id,
        histories.name,
        {{ as_text('null') }} as materialized,
        {{ as_text('null') }} as domain,
        {{ as_text('null') }} as cadence,
        {{ as_text('null') }} as lane,
        {{ as_text('null') }} as owner
    from histories
    left join manifests
        on
            histories.project_key = manifests.project_key
            and histories.target_key = manifests.target_key
    where histories.resource_type = 'model' and manifests.snapshot_id is null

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
        models.node_id,
        models.name,
        models.materialized,
        models.domain,
        models.cadence,
        models.lane,
        models.owner,
        last_results.status as last_status,
        last_results.outcome as last_outcome,
        last_results.message as last_message,
        last_results.blocked_by,
        last_results.attempt_id as last_attempt_id,
        histories.last_reported_at as last_attempt_at,
        histories.last_success_at,
        last_successes.duration_s as last_success_duration_s,
        nullif(models.project_key, '') as project_name,
        nullif(models.target_key, '') as target_name,
        case
            when first_deadlines.due_at is not null
                then coalesce(last_successes.next_due_at, first_deadlines.due_at)
        end as due_at,
        coalesce(failing_tests.test_count, 0) as failing_tests
    from models
    -- An ephemeral model is never built, though dbt 2.0 reports it as skipped.
    left join histories
        on
            models.project_key = histories.project_key
            and models.target_key = histories.target_key
            and models.node_id = histories.node_id
            and coalesce(models.materialized, '') != 'ephemeral'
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
    left join first_deadlines
        on
            models.node_id = first_deadlines.node_id
            and coalesce(models.lane, models.cadence) = first_deadlines.job_name
            and models.materialized != 'ephemeral'
    left join failing_tests
        on
            models.project_key = failing_tests.project_key
            and models.target_key = failing_tests.target_key
            and models.node_id = failing_tests.node_id

)

select
    node_id,
    name,
    project_name,
    target_name,
    materialized,
    domain,
    cadence,
    lane,
    owner,
    last_status,
    last_outcome,
    last_message,
    blocked_by,
    last_attempt_id,
    last_attempt_at,
    last_success_at,
    last_success_duration_s,
    due_at,
    failing_tests,
    coalesce(due_at < {{ utc_now() }}, false) as is_overdue
from health
