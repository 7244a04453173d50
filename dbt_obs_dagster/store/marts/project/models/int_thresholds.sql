{%- set names = [
    'history_days', 'long_build_seconds', 'growth_percent', 'scanned_percent', 'min_partitions',
    'spill_gib', 'network_gib', 'queued_seconds', 'queued_percent', 'regression_factor',
    'regression_seconds', 'regression_runs', 'baseline_runs', 'flaky_flips'
] -%}

select
    {%- for name in names %}
        max(case when threshold_name = '{{ name }}' then threshold end) as {{ name }},
    {%- endfor %}
    max(set_at) as set_at
from {{ source('dbt_obs', 'raw_thresholds') }}
where
    version = (
        select max(latest.version) from {{ source('dbt_obs', 'raw_thresholds') }} as latest
    )
