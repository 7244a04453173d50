with rates as (

    select
        rate_name,
        warehouse_name,
        rate,
        set_at,
        rank() over (order by version desc) as recency
    from {{ source('dbt_obs', 'raw_rates') }}

)

select
    rate_name,
    warehouse_name,
    max(rate) as rate,
    max(set_at) as set_at
from rates
where recency = 1
group by rate_name, warehouse_name
