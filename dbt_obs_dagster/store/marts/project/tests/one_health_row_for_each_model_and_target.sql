select
    project_name,
    target_name,
    node_id
from {{ ref('model_health') }}
group by project_name, target_name, node_id
having count(*) > 1
