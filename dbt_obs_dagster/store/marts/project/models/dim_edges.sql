select
    nullif(manifests.project_key, '') as project_name,
    nullif(manifests.target_key, '') as target_name,
    edges.parent_id,
    edges.child_id
from {{ ref('int_manifests') }} as manifests
inner join {{ source('dbt_obs', 'raw_edges') }} as edges
    on manifests.snapshot_id = edges.snapshot_id
