-- One row for each statement in the history or only in dbt's log, and for each idle hour.

create view usage as
with accelerated as (
    select query_id, sum(credits) as credits
    from last_readings
    where kind = 'acceleration'
    group by query_id
),

statements as (
    select
        query_id,
        history.* exclude (
            query_id, started_at, finished_at, duration_s, bytes_scanned, bytes_billed, slot_ms
        ),
        coalesce(history.started_at, logged.started_at) as started_at,
        coalesce(history.finished_at, logged.started_at) as finished_at,
        coalesce(history.duration_s, logged.duration_s) as duration_s,
        coalesce(history.bytes_scanned, logged.bytes_processed) as bytes_scanned,
        if(history_source is null, logged.bytes_billed, history.bytes_billed) as bytes_billed,
        coalesce(history.slot_ms, logged.slot_ms) as slot_ms
    from history
    full join logged using (query_id)
    semi join wanted using (query_id)
    -- A BigQuery script's row is the sum of its children's, so only they count.
    where query_id not in (select parent_query_id from history where parent_query_id is not null)
)

select
    statements.*,
    owners.* exclude (query_id, matched_by),
    coalesce(matched_by, 'none') as matched_by,
    case
        when matched_by = 'own_tag' then 'dbt_obs'
        when attempt_id is not null or matched_by = 'refresh' then 'dbt'
        when matched_by is null then 'not_dbt'
        else 'unrecorded_dbt'
    end as used_by,
    false as is_idle,
    shares.query_id is null and history_source in ('account_usage', 'table_function') as is_free,
    if(is_free, 0, shares.metered_credits + coalesce(accelerated.credits, 0)) as metered_credits,
    if(is_free, 0, shares.estimated_credits) as estimated_credits,
    case
        when shares.query_id is not null then shares.cost_method
        when is_free then 'no_warehouse'
        when reservation_id is not null then if(slot_ms is null, null, 'slot_time')
        when bytes_billed is not null then if(history_source is null, 'estimated', 'bytes_billed')
    end as cost_method
from statements
left join owners using (query_id)
left join shares using (query_id)
left join accelerated using (query_id)

union all by name

select *, epoch_ms(hour_number * hour_ms()) as started_at, started_at as finished_at,
    'none' as matched_by, true as is_idle
from idle_hours
where started_at >= changed_from() and started_at < changed_until();
