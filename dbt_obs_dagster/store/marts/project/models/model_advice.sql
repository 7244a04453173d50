{%- set gib = 1073741824 -%}
{%- set suggestions = {
    'regression': 'Find what slowed it.',
    'make_incremental': 'Make it incremental.',
    'cluster_or_partition': 'Cluster or partition the tables that it reads, on what it filters by.',
    'larger_warehouse': 'Run it on a larger warehouse.',
    'reduce_queueing': 'Use fewer threads, or give the warehouse more clusters.'
} -%}

with models as (

    select
        manifests.project_key,
        manifests.target_key,
        nodes.node_id,
        nodes.name,
        nodes.domain,
        nodes.materialized
    from {{ ref('int_manifests') }} as manifests
    inner join {{ source('dbt_obs', 'raw_nodes') }} as nodes
        on manifests.snapshot_id = nodes.snapshot_id
    where nodes.resource_type = 'model'

),

durations as (

    {{ durations(
        ref('fct_node_executions'), ref('int_recent_attempts'), ref('int_thresholds'),
        only_if='medians.longest_s >= thresholds.long_build_seconds or (
            medians.longest_s >= medians.median_s * thresholds.regression_factor
            and medians.longest_s >= medians.median_s + thresholds.regression_seconds)'
    ) }}

),

facts as (

    select
        models.*,
        thresholds.*,
        durations.run_count,
        durations.median_s,
        durations.last_s,
        durations.slow_runs,
        durations.slow_since,
        durations.sql_changed,
        {%- for unit in ['s', 'rows'] %}
            durations.early_{{ unit }},
            durations.late_{{ unit }},
            durations.early_{{ unit }} < durations.middle_{{ unit }}
            and durations.middle_{{ unit }} < durations.late_{{ unit }}
            and durations.late_{{ unit }}
            >= durations.early_{{ unit }}
            * (1 + thresholds.growth_percent / 100) as grows_in_{{ unit }},
        {%- endfor %}
        metrics.execution_s,
        metrics.queued_s,
        metrics.partitions_total,
        100 * metrics.partitions_scanned / nullif(metrics.partitions_total, 0) as scanned,
        100 * metrics.queued_s / nullif(metrics.queued_s + metrics.execution_s, 0) as queued,
        coalesce(metrics.bytes_spilled_local, 0) / {{ gib }} as local_gib,
        coalesce(metrics.bytes_spilled_remote, 0) / {{ gib }} as remote_gib,
        coalesce(metrics.bytes_sent_over_network, 0) / {{ gib }} as sent_gib,
        metrics.warehouse_size
    from models
    cross join {{ ref('int_thresholds') }} as thresholds
    left join durations
        on
            models.node_id = durations.node_id
            and models.project_key = coalesce(durations.project_name, '')
            and models.target_key = coalesce(durations.target_name, '')
    left join {{ ref('model_query_metrics') }} as metrics
        on
            models.node_id = metrics.node_id
            and models.project_key = coalesce(metrics.project_name, '')
            and models.target_key = coalesce(metrics.target_name, '')

),

-- Each column is the evidence for one suggestion, or NULL where that does not apply.
judged as (

    select
        node_id,
        name,
        project_key,
        target_key,
        domain,
        slow_since,
        sql_changed,
        case
            when slow_runs >= regression_runs and run_count - slow_runs >= baseline_runs
                then
                    'Its last build took ' || {{ tenths('last_s') }} || ' s, against a median of '
                    || {{ tenths('median_s') }} || ' s in ' || {{ whole('run_count') }}
                    || ' builds. '
                    || case
                        when
                            slow_runs > 1
                            then 'The last ' || {{ whole('slow_runs') }} || ' were slow. '
                        else ''
                    end
                    || case
                        when sql_changed then 'Its SQL changed when it slowed.'
                        when not sql_changed then 'Its SQL did not change when it slowed.'
                        else 'Whether its SQL changed is unknown.'
                    end
        end as regression,
        case
            when
                materialized = 'table' and late_s >= long_build_seconds
                and (grows_in_rows or grows_in_s)
                then
                    'It is rebuilt whole, and over '
                    || {{ whole('run_count') }}
                    || ' builds went from '
                    || {{ tenths('early_s') }} || ' s to ' || {{ tenths('late_s') }} || ' s'
                    || case
                        when grows_in_rows
                            then
                                ', and from ' || {{ whole('early_rows') }} || ' rows to '
                                || {{ whole('late_rows') }} || '.'
                        else '.'
                    end
        end as make_incremental,
        case
            when
                execution_s >= long_build_seconds
                and scanned >= scanned_percent
                and partitions_total >= min_partitions
                then
                    'A build executes for ' || {{ tenths('execution_s') }} || ' s and scans '
                    || {{ whole('scanned') }} || '% of ' || {{ whole('partitions_total') }}
                    || ' partitions.'
        end as cluster_or_partition,
        case
            when
                (local_gib + remote_gib > 0 and local_gib + remote_gib >= spill_gib)
                or (sent_gib > 0 and sent_gib >= network_gib)
                then
                    'A build spills ' || {{ tenths('local_gib') }} || ' GiB locally and '
                    || {{ tenths('remote_gib') }} || ' GiB remotely, and sends '
                    || {{ tenths('sent_gib') }} || ' GiB over the network'
                    || coalesce(', on ' || warehouse_size, '') || '.'
        end as larger_warehouse,
        case
            when queued_s >= queued_seconds and queued >= queued_percent
                then
                    'A build waits ' || {{ tenths('queued_s') }} || ' s in the queue, '
                    || {{ whole('queued') }} || '% of its time.'
        end as reduce_queueing
    from facts

),

kinds as (

    {%- for kind, suggestion in suggestions.items() %}

        select
            '{{ kind }}' as advice,
            '{{ suggestion }}' as suggestion
        {%- if not loop.last %}

            union all
        {%- endif %}
    {%- endfor %}

),

-- A join and not a union, so that the history is read once, and only for the model asked about.
paired as (

    select
        judged.node_id,
        judged.name,
        nullif(judged.project_key, '') as project_name,
        nullif(judged.target_key, '') as target_name,
        judged.domain,
        kinds.advice,
        kinds.suggestion,
        case kinds.advice
            {%- for kind in suggestions %}
                when '{{ kind }}' then judged.{{ kind }}
            {%- endfor %}
        end as evidence,
        case when kinds.advice = 'regression' then judged.slow_since end as slow_since,
        case when kinds.advice = 'regression' then judged.sql_changed end as sql_changed
    from judged
    cross join kinds

)

select *
from paired
where evidence is not null
