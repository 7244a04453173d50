with bundles as (

    select
        snapshot_id,
        seen_at,
        coalesce(project_name, '') as project_key,
        coalesce(target_name, '') as target_key
    from {{ source('dbt_obs', 'raw_bundles') }}
    where snapshot_id is not null

),

snapshots as (

    select
        project_key,
        target_key,
        snapshot_id,
        max(seen_at) as last_seen_at
    from bundles
    group by project_key, target_key, snapshot_id

),

current_nodes as (

    select
        manifests.project_key,
        manifests.target_key,
        nodes.node_id,
        nodes.checksum,
        nodes.materialized,
        nodes.database_name,
        nodes.schema_name,
        nodes.identifier
    from {{ ref('int_manifests') }} as manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as nodes
        on manifests.snapshot_id = nodes.snapshot_id
    where nodes.resource_type in ('model', 'seed', 'snapshot', 'source')

),

sightings as (

    select
        snapshots.project_key,
        snapshots.target_key,
        snapshots.last_seen_at,
        nodes.*,
        row_number() over (
            partition by snapshots.project_key, snapshots.target_key, nodes.node_id
            order by snapshots.last_seen_at desc, snapshots.snapshot_id asc
        ) as recency
    from snapshots
    inner join {{ ref('int_manifests') }} as manifests
        on
            snapshots.project_key = manifests.project_key
            and snapshots.target_key = manifests.target_key
    inner join {{ source('dbt_obs', 'raw_nodes') }} as nodes
        on snapshots.snapshot_id = nodes.snapshot_id
    left join current_nodes
        on
            snapshots.project_key = current_nodes.project_key
            and snapshots.target_key = current_nodes.target_key
            and nodes.node_id = current_nodes.node_id
    where nodes.resource_type in ('model', 'seed', 'snapshot') and current_nodes.node_id is null

),

removed as (

    select *
    from sightings
    where recency = 1

),

-- The first manifest that no longer had the model.
removals as (

    select
        removed.project_key,
        removed.target_key,
        removed.node_id,
        min(bundles.seen_at) as removed_at
    from removed
    inner join bundles
        on
            removed.project_key = bundles.project_key
            and removed.target_key = bundles.target_key
    where bundles.seen_at > removed.last_seen_at
    group by removed.project_key, removed.target_key, removed.node_id

),

builds as (

    select
        removed.project_key,
        removed.target_key,
        removed.node_id,
        max(reports.reported_at) as last_success_at
    from removed
    inner join {{ ref('int_node_reports') }} as reports
        on
            removed.project_key = reports.project_key
            and removed.target_key = reports.target_key
            and removed.node_id = reports.node_id
    where reports.outcome = 'success'
    group by removed.project_key, removed.target_key, removed.node_id

),

-- Another model may have taken over the table of a removed model by an alias, or a source may now
-- name that table.
taken_over as (

    select distinct
        removed.project_key,
        removed.target_key,
        removed.node_id
    from removed
    inner join current_nodes
        on
            removed.project_key = current_nodes.project_key
            and removed.target_key = current_nodes.target_key
            and lower(removed.schema_name) = lower(current_nodes.schema_name)
            and lower(removed.identifier) = lower(current_nodes.identifier)
    where
        lower(coalesce(removed.database_name, ''))
        = lower(coalesce(current_nodes.database_name, ''))
        and coalesce(current_nodes.materialized, '') != 'ephemeral'

),

-- A removed model counts as renamed if its file's text was its own, and exactly one node has that
-- text now.
renames as (

    select
        removed.project_key,
        removed.target_key,
        removed.node_id,
        max(current_nodes.node_id) as renamed_to
    from removed
    inner join current_nodes
        on
            removed.project_key = current_nodes.project_key
            and removed.target_key = current_nodes.target_key
            and removed.checksum = current_nodes.checksum
    left join {{ source('dbt_obs', 'raw_nodes') }} as earlier
        on
            removed.snapshot_id = earlier.snapshot_id
            and removed.checksum = earlier.checksum
            and removed.node_id != earlier.node_id
    where earlier.node_id is null
    group by removed.project_key, removed.target_key, removed.node_id
    having count(*) = 1

)

select
    removed.node_id,
    removed.name,
    removed.resource_type,
    nullif(removed.project_key, '') as project_name,
    nullif(removed.target_key, '') as target_name,
    removed.version,
    removed.materialized,
    removed.domain,
    removed.owner,
    removed.file_path,
    coalesce(removals.removed_at, removed.last_seen_at) as removed_at,
    builds.last_success_at,
    case
        when
            builds.node_id is not null and taken_over.node_id is null
            and coalesce(removed.materialized, '') != 'ephemeral'
            then
                coalesce(removed.database_name || '.', '')
                || removed.schema_name || '.' || removed.identifier
    end as left_behind,
    renames.renamed_to
from removed
left join removals
    on
        removed.project_key = removals.project_key
        and removed.target_key = removals.target_key
        and removed.node_id = removals.node_id
left join builds
    on
        removed.project_key = builds.project_key
        and removed.target_key = builds.target_key
        and removed.node_id = builds.node_id
left join taken_over
    on
        removed.project_key = taken_over.project_key
        and removed.target_key = taken_over.target_key
        and removed.node_id = taken_over.node_id
left join renames
    on
        removed.project_key = renames.project_key
        and removed.target_key = renames.target_key
        and removed.node_id = renames.node_id
