-- The attempts on warehouses that keep a query history. An attempt with no manifest names no
-- adapter, so it is included in case it ran on one.
with attempts as (

    select *
    from {{ source('dbt_obs', 'raw_attempts') }}
    where adapter_type is null or adapter_type in ('snowflake', 'bigquery')

),

mentions as (

    select
        query_id,
        attempt_id,
        node_id,
        started_at,
        duration_s,
        {{ as_integer('null') }} as bytes_processed,
        {{ as_integer('null') }} as bytes_billed,
        {{ as_integer('null') }} as slot_ms
    from {{ source('dbt_obs', 'raw_statements') }}
    where query_id is not null

    union all

    select
        query_id,
        attempt_id,
        node_id,
        started_at,
        {{ as_float('null') }} as duration_s,
        bytes_processed,
        bytes_billed,
        slot_ms
    from {{ source('dbt_obs', 'raw_node_results') }}
    where query_id is not null

),

logged as (

    select
        mentions.query_id,
        max(mentions.attempt_id) as attempt_id,
        max(mentions.node_id) as node_id,
        max(coalesce(mentions.started_at, attempts.started_at)) as started_at,
        max(mentions.duration_s) as duration_s,
        max(mentions.bytes_processed) as bytes_processed,
        max(mentions.bytes_billed) as bytes_billed,
        max(mentions.slot_ms) as slot_ms
    from mentions
    inner join attempts on mentions.attempt_id = attempts.attempt_id
    group by mentions.query_id

),

marked as (

    select
        query_id,
        max(started_at) as started_at,
        max(comment_node_id) as node_id,
        max(comment_target_name) as target_name,
        max(comment_invocation_id) as comment_invocation_id,
        max(coalesce(comment_invocation_id, label_invocation_id)) as invocation_id
    from {{ source('dbt_obs', 'raw_queries') }}
    where
        coalesce(comment_node_id, comment_invocation_id, comment_target_name, label_invocation_id)
        is not null
    group by query_id

),

unlogged as (

    select marked.*
    from marked
    left join logged on marked.query_id = logged.query_id
    where logged.query_id is null

),

invocations as (

    select
        invocation_id,
        min(attempt_id) as attempt_id
    from attempts
    group by invocation_id

),

ends as (

    select 'start' as which_end
    union all
    select 'finish' as which_end

),

-- The dates keep the join below from pairing each query with every run that its node ever had.
node_runs as (

    select distinct
        results.node_id,
        attempts.attempt_id,
        coalesce(attempts.job_target, attempts.target_name) as target_name,
        attempts.started_at,
        attempts.finished_at,
        cast(
            case ends.which_end when 'start' then attempts.started_at else attempts.finished_at end
            as date
        ) as run_date
    from {{ source('dbt_obs', 'raw_node_results') }} as results
    inner join attempts on results.attempt_id = attempts.attempt_id
    cross join ends
    where results.outcome != 'skipped'

),

-- dbt's default comment names the node but not the invocation: find the one that was running it.
timed as (

    select
        unlogged.query_id,
        max(node_runs.attempt_id) as attempt_id
    from unlogged
    inner join node_runs
        on
            unlogged.node_id = node_runs.node_id
            and cast(unlogged.started_at as date) = node_runs.run_date
    where
        unlogged.invocation_id is null
        and unlogged.started_at between node_runs.started_at and node_runs.finished_at
        and coalesce(unlogged.target_name = node_runs.target_name, true)
    group by unlogged.query_id

)

select
    query_id,
    attempt_id,
    {{ as_text('null') }} as named_invocation_id,
    node_id,
    'query_id' as matched_by,
    started_at,
    duration_s,
    bytes_processed,
    bytes_billed,
    slot_ms
from logged

union all

select
    unlogged.query_id,
    coalesce(invocations.attempt_id, timed.attempt_id) as attempt_id,
    unlogged.invocation_id as named_invocation_id,
    unlogged.node_id,
    case
        when coalesce(unlogged.node_id, unlogged.comment_invocation_id) is not null then 'comment'
        when unlogged.invocation_id is not null then 'label'
        else 'comment'
    end as matched_by,
    unlogged.started_at,
    {{ as_float('null') }} as duration_s,
    {{ as_integer('null') }} as bytes_processed,
    {{ as_integer('null') }} as bytes_billed,
    {{ as_integer('null') }} as slot_ms
from unlogged
left join invocations on unlogged.invocation_id = invocations.invocation_id
left join timed on unlogged.query_id = timed.query_id
