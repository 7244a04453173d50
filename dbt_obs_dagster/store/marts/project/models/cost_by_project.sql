select
    runs.project_name,
    runs.target_name,
    count(*) as run_count,
    min(runs.started_at) as first_run_at,
    max(runs.started_at) as last_run_at,
    avg({{ as_float('nullif(runs.query_count, 0)') }}) as avg_query_count,
    avg(runs.duration_s) as avg_duration_s,
    avg(runs.slot_s) as avg_slot_s,
    avg(runs.parallelism) as avg_parallelism,
    avg(runs.gib_processed) as avg_gib_processed,
    avg(runs.gib_billed) as avg_gib_billed,
    avg(runs.cost) as avg_cost,
    {{ cost_totals('runs') }}
from {{ ref('fct_invocation_costs') }} as runs
group by runs.project_name, runs.target_name
