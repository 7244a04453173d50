with verdicts as (

    select
        attempts.project_name,
        attempts.target_name,
        results.node_id,
        results.attempt_id,
        results.name,
        results.domain,
        results.status,
        results.reported_at,
        case when results.outcome = 'failure' then 1 else 0 end as failed
    from {{ source('dbt_obs', 'raw_node_results') }} as results
    inner join {{ ref('int_recent_attempts') }} as attempts
        on results.attempt_id = attempts.attempt_id
    where
        results.resource_type in ('test', 'unit_test')
        -- With one more filter, DuckDB expects few results and holds all of them in memory.
        and case when not coalesce(results.is_retried, false) then results.outcome end
        in ('success', 'warning', 'failure')
        and {{ is_recent('results.reported_at') }}
        -- Only a test that has failed can have flipped, so this filter skips most of the history.
        and results.node_id in (
            select failures.node_id
            from {{ source('dbt_obs', 'raw_node_results') }} as failures
            where failures.outcome = 'failure' and {{ is_recent('failures.reported_at') }}
        )

),

changes as (

    select
        verdicts.*,
        abs(
            verdicts.failed - lag(verdicts.failed) over (
                partition by verdicts.project_name, verdicts.target_name, verdicts.node_id
                order by verdicts.reported_at, verdicts.attempt_id
            )
        ) as flipped
    from verdicts

),

totals as (

    select
        node_id,
        max(name) as name,
        project_name,
        target_name,
        max(domain) as domain,
        -- A reused test repeats its last pass, so it is no run and makes no flip.
        count(case when status != 'reused' then 1 end) as run_count,
        {{ as_integer('sum(failed)') }} as failure_count,
        {{ as_integer('sum(flipped)') }} as flip_count,
        max(case when failed = 1 then reported_at end) as last_failed_at
    from changes
    group by node_id, project_name, target_name

)

select totals.*
from totals
cross join {{ ref('int_thresholds') }} as thresholds
where totals.flip_count >= thresholds.flaky_flips
