with batched_runs as (

    select
        project_name,
        target_name,
        node_id,
        name,
        domain,
        reported_at,
        rows_affected,
        batch_size,
        row_number() over (
            partition by project_name, target_name, node_id
            order by reported_at desc
        ) as recency
    from {{ ref('fct_node_executions') }}
    where batch_size is not null and outcome = 'success' and not is_backfill

),

recent_runs as (

    select
        project_name,
        target_name,
        node_id,
        max(name) as name,
        max(domain) as domain,
        max(reported_at) as last_success_at,
        max(case when recency = 1 then batch_size end) as batch_size,
        max(case when recency = 1 then rows_affected end) as last_rows,
        count(rows_affected) as counted_runs,
        count(case when rows_affected >= batch_size then 1 end) as full_runs
    from batched_runs
    where recency <= 3
    group by project_name, target_name, node_id

)

select
    node_id,
    name,
    project_name,
    target_name,
    domain,
    last_success_at,
    batch_size,
    last_rows,
    full_runs,
    case when counted_runs > 0 then full_runs = 3 end as may_never_catch_up
from recent_runs
