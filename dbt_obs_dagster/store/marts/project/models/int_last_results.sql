with histories as (

    select
        project_key,
        target_key,
        node_id,
        max(name) as name,
        max(resource_type) as resource_type,
        -- A skip counts as the last result of a model. A skipped test, freshness check or hook
        -- keeps its previous result.
        max(
            case
                when is_backfill then null
                when
                    resource_type not in ('test', 'unit_test', 'source', 'operation')
                    or outcome not in ('skipped', 'interrupted')
                    then reported_at
            end
        ) as reported_at,
        max(
            case
                when outcome in ('success', 'warning', 'failure') and not is_backfill
                    then reported_at
            end
        ) as verdict_at,
        max(case when outcome = 'success' and not is_backfill then reported_at end) as success_at,
        max(case when outcome = 'success' and is_backfill then reported_at end) as backfill_at,
        max(
            case when outcome = 'failure' and is_backfill then reported_at end
        ) as backfill_failed_at
    from {{ ref('int_node_reports') }}
    group by project_key, target_key, node_id

),

-- A backfill says nothing of today's data, so it counts as the last result only if it failed and
-- nothing has run since.
moments as (
    {%- for what, at in [('result', 'reported_at'), ('failure', 'verdict_at')] %}

        select
            project_key,
            target_key,
            node_id,
            case
                when backfill_failed_at is null then {{ at }}
                when {{ at }} > backfill_failed_at or backfill_at > backfill_failed_at
                    then {{ at }}
                else backfill_failed_at
            end as reported_at,
            '{{ what }}' as last_what
        from histories

        union all
    {%- endfor %}

    select
        project_key,
        target_key,
        node_id,
        success_at as reported_at,
        'success' as last_what
    from histories

),

last_reports as (

    select
        reports.*,
        moments.last_what,
        row_number() over (
            partition by moments.project_key, moments.target_key, moments.node_id, moments.last_what
            order by reports.attempt_id
        ) as tiebreak
    from {{ ref('int_node_reports') }} as reports
    inner join moments
        on
            reports.project_key = moments.project_key
            and reports.target_key = moments.target_key
            and reports.node_id = moments.node_id
            and reports.reported_at = moments.reported_at
    where moments.last_what in ('result', reports.outcome)

)

select
    histories.project_key,
    histories.target_key,
    histories.node_id,
    histories.name,
    histories.resource_type,
    results.status as last_status,
    results.outcome as last_outcome,
    results.message as last_message,
    results.failures as last_failures,
    results.blocked_by,
    results.failed_hook_id,
    results.freshness_limit_s,
    results.attempt_id as last_attempt_id,
    results.reported_at as last_attempt_at,
    successes.attempt_id as last_success_attempt_id,
    successes.attempt_finished_at as last_success_finished_at,
    successes.reported_at as last_success_at,
    successes.duration_s as last_success_duration_s,
    successes.next_due_at,
    open_failures.attempt_id as failure_attempt_id,
    open_failures.reported_at as failure_at,
    open_failures.message as failure_message,
    histories.backfill_at as last_backfill_at
from histories
left join last_reports as results
    on
        histories.project_key = results.project_key
        and histories.target_key = results.target_key
        and histories.node_id = results.node_id
        and results.last_what = 'result'
        and results.tiebreak = 1
left join last_reports as successes
    on
        histories.project_key = successes.project_key
        and histories.target_key = successes.target_key
        and histories.node_id = successes.node_id
        and successes.last_what = 'success'
        and successes.tiebreak = 1
left join last_reports as open_failures
    on
        histories.project_key = open_failures.project_key
        and histories.target_key = open_failures.target_key
        and histories.node_id = open_failures.node_id
        and open_failures.last_what = 'failure'
        and open_failures.tiebreak = 1
