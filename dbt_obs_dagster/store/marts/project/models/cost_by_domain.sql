select
    daily.project_name,
    daily.target_name,
    daily.domain,
    min(daily.cost_date) as first_date,
    max(daily.cost_date) as last_date,
    {{ cost_totals('daily') }}
from {{ ref('cost_by_day') }} as daily
where daily.used_by = 'dbt'
group by daily.project_name, daily.target_name, daily.domain
