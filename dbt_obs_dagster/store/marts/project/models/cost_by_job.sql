select
    runs.project_name,
    runs.target_name,
    runs.job_name,
    count(*) as run_count,
    avg(runs.duration_s) as avg_duration_s,
    avg(runs.cost) as avg_cost,
    {{ cost_totals('runs') }}
from {{ ref('fct_invocation_costs') }} as runs
group by runs.project_name, runs.target_name, runs.job_name
