with queries as (

    select
        dated.*,
        cast(dated.started_at as date) as cost_date
    from {{ ref('fct_queries') }} as dated

)

select
    queries.cost_date,
    queries.used_by,
    queries.project_name,
    queries.target_name,
    queries.job_name,
    queries.domain,
    {{ cost_totals('queries') }}
from queries
group by
    queries.cost_date,
    queries.used_by,
    queries.project_name,
    queries.target_name,
    queries.job_name,
    queries.domain
