{%- set from_attempt = ['project_name', 'target_name', 'job_name', 'snapshot_id'] -%}
{%- set texts = [
    'warehouse_name', 'statement_type', 'user_name', 'warehouse_size', 'reservation_id'
] -%}
{%- set integers = [
    'bytes_spilled_local', 'bytes_spilled_remote', 'bytes_sent_over_network',
    'partitions_scanned', 'partitions_total', 'bytes_scanned', 'bytes_billed', 'slot_ms'
] -%}

{%- set from_log -%}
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
{%- endset %}

with prices as (

    select max(rate) as hourly_rate
    from {{ ref('cost_rates') }}
    where rate_name = 'hourly_rate'

)

{%- set is_diff = '(coalesce(diffs.batch_id, diff_runs.batch_id) is not null)' %}

select
    history.query_id,
    case when not {{ is_diff }} then history.attempt_id end as attempt_id,
    coalesce(attempts.invocation_id, history.named_invocation_id) as invocation_id,
    {%- for column in ['project_name', 'target_name'] %}
        coalesce(
            diffs.{{ column }}, diff_runs.{{ column }}, attempts.{{ column }}, history.{{ column }}
        ) as {{ column }},
    {%- endfor %}
    case
        when {{ is_diff }} then 'diff'
        when history.matched_by = 'refresh' then '(refreshes)'
        else attempts.job_name
    end as job_name,
    coalesce(attempts.snapshot_id, history.snapshot_id) as snapshot_id,
    attempts.started_at as attempt_started_at,
    case when not {{ is_diff }} then history.node_id end as node_id,
    history.matched_by,
    case when {{ is_diff }} then 'diff' else history.used_by end as used_by,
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
-- A diff's statements name a model and its target, as those of a real run do.
left join {{ source('dbt_obs', 'raw_diff_statements') }} as diffs
    on history.query_id = diffs.query_id
left join {{ source('dbt_obs', 'raw_diff_statements') }} as diff_runs
    on history.named_invocation_id = diff_runs.invocation_id
left join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on history.attempt_id = attempts.attempt_id and not {{ is_diff }}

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
    case when sent.is_for_audit then 'audit' else 'log' end as matched_by,
    'dbt' as used_by,
    {{ from_log }}
from {{ source('dbt_obs', 'raw_statements') }} as sent
inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
    on sent.attempt_id = attempts.attempt_id
cross join prices
where attempts.adapter_type not in ({{ var('keep_history') }})

union all

select
    sent.batch_id || ':' || {{ as_text('sent.statement_index') }} as query_id,
    {{ as_text('null') }} as attempt_id,
    {{ as_text('null') }} as invocation_id,
    sent.project_name,
    sent.target_name,
    'diff' as job_name,
    {{ as_text('null') }} as snapshot_id,
    sent.batch_at as attempt_started_at,
    {{ as_text('null') }} as node_id,
    'log' as matched_by,
    'diff' as used_by,
    {{ from_log }}
from {{ source('dbt_obs', 'raw_diff_statements') }} as sent
cross join prices
where sent.started_at is not null and sent.adapter_type not in ({{ var('keep_history') }})
