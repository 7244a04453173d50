with results as (

    select
        attempt_id,
        node_id
    from {{ ref('fct_node_executions') }}

    union all

    select
        attempt_id,
        node_id
    from {{ ref('fct_source_freshness') }}

)

select
    attempt_id,
    node_id
from results
-- Edited artifacts can leave several ids empty.
where node_id != ''
group by attempt_id, node_id
having count(*) > 1
