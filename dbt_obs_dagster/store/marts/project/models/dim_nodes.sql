with snapshots as (

    select
        snapshot_id,
        max(project_name) as project_name,
        max(seen_at) as last_seen_at,
        max(loaded_at) as last_loaded_at
    from {{ source('dbt_obs', 'raw_bundles') }}
    where snapshot_id is not null
    group by snapshot_id

),

ranked_snapshots as (

    select
        snapshot_id,
        project_name,
        last_seen_at,
        row_number() over (
            order by last_seen_at desc, last_loaded_at desc, snapshot_id asc
        ) as recency,
        row_number() over (
            partition by project_name
            order by last_seen_at desc, last_loaded_at desc, snapshot_id asc
        ) as recency_in_project
    from snapshots

),

last_sightings as (

    select
        nodes.node_id,
        min(ranked_snapshots.recency) as recency
    from {{ source('dbt_obs', 'raw_nodes') }} as nodes
    inner join ranked_snapshots on nodes.snapshot_id = ranked_snapshots.snapshot_id
    group by nodes.node_id

)

select
    nodes.node_id,
    nodes.name,
    nodes.resource_type,
    nodes.materialized,
    nodes.domain,
    nodes.cadence,
    nodes.lane,
    nodes.owner,
    nodes.description,
    ranked_snapshots.project_name,
    nodes.package_name,
    nodes.file_path,
    nodes.version,
    nodes.source_name,
    nodes.database_name,
    nodes.schema_name,
    nodes.identifier,
    nodes.attached_node_id,
    nodes.meta,
    ranked_snapshots.last_seen_at,
    ranked_snapshots.recency_in_project = 1 as is_current
from last_sightings
inner join ranked_snapshots on last_sightings.recency = ranked_snapshots.recency
inner join {{ source('dbt_obs', 'raw_nodes') }} as nodes
    on
        last_sightings.node_id = nodes.node_id
        and ranked_snapshots.snapshot_id = nodes.snapshot_id
