{%- set from_attempt = ['project_name', 'target_name', 'job_name', 'snapshot_id'] -%}
{%- set texts = [
    'warehouse_name', 'statement_type', 'user_name', 'warehouse_size', 'reservation_id'
] -%}
{%- set integers = [
    'bytes_spilled_local', 'bytes_spilled_remote', 'bytes_sent_over_network',
    'partitions_scanned', 'partitions_total', 'bytes_scanned', 'bytes_billed', 'slot_ms'
] -%}

with prices as (

    select max(rate) as hourly_rate
    from {{ ref('cost_rates') }}
    where rate_name = 'hourly_rate'

)

select
    history.query_id,
    history.attempt_id,
    coalesce(attempts.invocation_id, history.named_invocation_id) as invocation_id,
    coalesce(attempts.project_name, history.project_name) as project_name,
    coalesce(attempts.target_name, history.target_name) as target_name,
    case when history.matched_by = 'refresh' then '(refreshes)' else attempts.job_name end
        as job_name,
    coalesce(attempts.snapshot_id, history.snapshot_id) as snapshot_id,
    attempts.started_at as attempt_started_at,
    history.node_id,
    history.matched_by,
    history.used_by,
    history.started_at,
    history.duration_s,
    history.status,
    history.execution_s,
    history.queued_s,
    {%- for column in texts + integers %}
        history.{{ column }},
    {%- endfor %}
    case when history.is_idle then 0 else 1 end as query_count,
    case when history.cost is null and not history.is_idle then 1 else 0 end
        as unknown_cost_count,
    history.credits,
    history.cost,
    case when coalesce(history.cost, history.credits) is not null then history.cost_method end
        as cost_method
from {{ ref('int_history_costs') }} as history
left join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on history.attempt_id = attempts.attempt_id

union all

-- Other databases keep no query history, so dbt's log is used instead. There is no grouping and no
-- window here, so that a reader's filter reaches the raw table.
select
    sent.attempt_id || ':' || {{ as_text('sent.statement_index') }} as query_id,
    sent.attempt_id,
    attempts.invocation_id,
    {%- for column in from_attempt %}
        attempts.{{ column }},
    {%- endfor %}
    attempts.started_at as attempt_started_at,
    sent.node_id,
    'log' as matched_by,
    'dbt' as used_by,
    sent.started_at,
    sent.duration_s,
    sent.status,
    sent.duration_s as execution_s,
    {{ as_float('null') }} as queued_s,
    {%- for column in texts %}
        {{ as_text('null') }} as {{ column }},
    {%- endfor %}
    {%- for column in integers %}
        {{ as_integer('null') }} as {{ column }},
    {%- endfor %}
    1 as query_count,
    case when sent.duration_s * prices.hourly_rate is null then 1 else 0 end
        as unknown_cost_count,
    {{ as_float('null') }} as credits,
    sent.duration_s * prices.hourly_rate / 3600 as cost,
    case when sent.duration_s * prices.hourly_rate is not null then 'estimated' end as cost_method
from {{ source('dbt_obs', 'raw_statements') }} as sent
inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on sent.attempt_id = attempts.attempt_id
cross join prices
where attempts.adapter_type not in ({{ var('keep_history') }})
