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

scope_attempts as (

    select
        bundles.project_key,
        bundles.target_key,
        count(attempts.attempt_id) as attempt_count
    from bundles
    left join {{ ref('fct_invocations') }} as attempts on bundles.bundle_id = attempts.attempt_id
    group by bundles.project_key, bundles.target_key

),

-- A manifest that came without an attempt makes a scope only if its project has no other scope.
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

)

select
    project_key,
    target_key,
    snapshot_id
from ranked_manifests
where recency = 1
