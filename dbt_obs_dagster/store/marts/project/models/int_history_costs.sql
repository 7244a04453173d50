{%- set from_history = [
    'status', 'statement_type', 'user_name', 'warehouse_size', 'reservation_id',
    'execution_s', 'queued_s',
    'bytes_spilled_local', 'bytes_spilled_remote', 'bytes_sent_over_network',
    'partitions_scanned', 'partitions_total'
] -%}

with prices as (

    select
        max(case when rate_name = 'credit_price' then rate end) as credit_price,
        max(case when rate_name = 'tib_price' then rate end) as tib_price,
        max(case when rate_name = 'slot_hour_price' then rate end) as slot_hour_price
    from {{ ref('cost_rates') }}

),

-- A query that came from two history sources counts once, with the figures that either has.
history as (

    select
        query_id,
        {%- for column in from_history %}
            max({{ column }}) as {{ column }},
        {%- endfor %}
        max(history_source) as history_source,
        max(parent_query_id) as parent_query_id,
        max(started_at) as started_at,
        max(duration_s) as duration_s,
        max(warehouse_name) as warehouse_name,
        max(bytes_scanned) as bytes_scanned,
        max(bytes_billed) as bytes_billed,
        max(slot_ms) as slot_ms
    from {{ source('dbt_obs', 'raw_queries') }}
    group by query_id

),

-- A BigQuery script's row is the sum of its children's, so only they count.
scripts as (

    select distinct parent_query_id as query_id
    from {{ source('dbt_obs', 'raw_queries') }}
    where parent_query_id is not null

),

owners as (

    select *
    from {{ ref('int_query_owners') }}

),

shares as (

    select *
    from {{ ref('int_query_credits') }}

),

-- The rows of the query history, plus what it lacks: statements that only dbt has reported, and
-- idle hours.
ids as (

    select query_id from {{ source('dbt_obs', 'raw_queries') }}
    union distinct
    select query_id from owners
    union distinct
    select query_id from shares

),

measured as (

    select
        ids.query_id,
        coalesce(parents.attempt_id, owners.attempt_id) as attempt_id,
        coalesce(parents.named_invocation_id, owners.named_invocation_id) as named_invocation_id,
        coalesce(parents.node_id, owners.node_id) as node_id,
        coalesce(parents.matched_by, owners.matched_by, 'none') as matched_by,
        coalesce(history.started_at, owners.started_at, shares.idle_from) as started_at,
        coalesce(history.duration_s, owners.duration_s) as duration_s,
        coalesce(history.warehouse_name, shares.warehouse_name) as warehouse_name,
        {%- for column in from_history %}
            history.{{ column }},
        {%- endfor %}
        coalesce(history.bytes_scanned, owners.bytes_processed) as bytes_scanned,
        case
            when history.query_id is null then owners.bytes_billed else history.bytes_billed
        end as bytes_billed,
        coalesce(history.slot_ms, owners.slot_ms) as slot_ms,
        shares.credits,
        shares.idle_from is not null as is_idle,
        case
            when shares.query_id is not null then shares.cost_method
            when history.history_source in ('account_usage', 'table_function') then 'no_warehouse'
            when history.reservation_id is not null
                then case when history.slot_ms is not null then 'slot_time' end
            when history.bytes_billed is not null then 'bytes_billed'
            when history.query_id is null and owners.bytes_billed is not null then 'estimated'
        end as cost_method
    from ids
    left join history on ids.query_id = history.query_id
    left join scripts on ids.query_id = scripts.query_id
    left join owners on ids.query_id = owners.query_id
    left join owners as parents on history.parent_query_id = parents.query_id
    left join shares on ids.query_id = shares.query_id
    where scripts.query_id is null

)

select
    measured.query_id,
    measured.attempt_id,
    measured.named_invocation_id,
    measured.node_id,
    measured.matched_by,
    case
        when measured.is_idle then 'idle'
        when measured.attempt_id is not null then 'dbt'
        when measured.matched_by = 'none' then 'not_dbt'
        else 'unrecorded_dbt'
    end as used_by,
    measured.started_at,
    measured.duration_s,
    measured.warehouse_name,
    {%- for column in from_history %}
        measured.{{ column }},
    {%- endfor %}
    measured.bytes_scanned,
    measured.bytes_billed,
    measured.slot_ms,
    case when measured.cost_method = 'no_warehouse' then 0 else measured.credits end as credits,
    case
        when measured.cost_method = 'no_warehouse' then 0 * prices.credit_price
        when measured.credits is not null then measured.credits * prices.credit_price
        when measured.reservation_id is not null
            then measured.slot_ms * prices.slot_hour_price / 3600000
        else measured.bytes_billed * prices.tib_price / 1099511627776
    end as cost,
    measured.cost_method
from measured
cross join prices
