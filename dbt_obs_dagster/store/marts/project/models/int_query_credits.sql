{%- set hour_ms = 3600000 -%}

with queries as (

    select
        query_id,
        max(warehouse_name) as warehouse_name,
        max(cluster_number) as cluster_number,
        max(credits_per_hour) as credits_per_hour,
        max(from_ms) as from_ms,
        max(until_ms) as until_ms,
        max(first_hour) as first_hour,
        max(last_hour) as last_hour
    from {{ source('dbt_obs', 'raw_queries') }}
    where warehouse_size is not null
    group by query_id

),

digits as (

    select 0 as digit
    {%- for digit in range(1, 14) %}
        union all
        select {{ digit }} as digit
    {%- endfor %}

),

-- A statement times out after 168 hours at the latest.
later_hours as (

    select 1 + 14 * highs.digit + lows.digit as hours_later
    from digits as highs
    cross join digits as lows

),

query_hours as (

    select
        queries.*,
        queries.first_hour as hour_number
    from queries

    union all

    select
        queries.*,
        queries.first_hour + later_hours.hours_later as hour_number
    from queries
    cross join later_hours
    where
        queries.last_hour > queries.first_hour
        and queries.first_hour + later_hours.hours_later <= queries.last_hour

),

signs as (

    select 1 as step
    union all
    select -1 as step

),

-- Each query starts and stops once in each hour that it touches.
events as (

    select
        query_hours.query_id,
        query_hours.warehouse_name,
        query_hours.cluster_number,
        query_hours.credits_per_hour,
        query_hours.hour_number,
        signs.step,
        case
            when signs.step = 1
                then greatest(query_hours.from_ms - query_hours.hour_number * {{ hour_ms }}, 0)
            else
                least(query_hours.until_ms - query_hours.hour_number * {{ hour_ms }}, {{ hour_ms }})
        end as at_ms
    from query_hours
    cross join signs

),

{%- set in_order =
    'partition by warehouse_name, hour_number, cluster_number order by at_ms, query_id, step'
%}
{%- set so_far = 'rows between unbounded preceding and current row' %}

gaps as (

    select
        *,
        at_ms - lag(at_ms) over ({{ in_order }}) as gap_ms,
        sum(step) over ({{ in_order }} {{ so_far }}) - step as running_before
    from events

),

-- This clock runs at 1/n while n queries share the cluster, so a query's share of the cluster is
-- what the clock gains between its start and its stop. It needs no join of queries to queries.
clock as (

    select
        *,
        sum(case when running_before > 0 then {{ as_float('gap_ms') }} / running_before else 0 end)
            over ({{ in_order }} {{ so_far }}) as clock_ms
    from gaps

),

slices as (

    select
        query_id,
        warehouse_name,
        hour_number,
        max(credits_per_hour) as credits_per_hour,
        {{ as_float('-sum(step * at_ms)') }} as executing_ms,
        abs(sum(step * clock_ms)) as share_ms
    from clock
    group by query_id, warehouse_name, hour_number

),

readings as (

    select
        warehouse_name,
        hour_number,
        started_at,
        credits,
        row_number() over (
            partition by warehouse_name, hour_number order by collected_at desc
        ) as recency
    from {{ source('dbt_obs', 'raw_metering') }}

),

busy_hours as (

    select
        warehouse_name,
        hour_number,
        sum(executing_ms) as busy_ms
    from slices
    group by warehouse_name, hour_number

),

meters as (

    select
        readings.warehouse_name,
        readings.hour_number,
        readings.started_at,
        readings.credits,
        nullif(busy_hours.busy_ms, 0) as busy_ms
    from readings
    left join busy_hours
        on
            readings.warehouse_name = busy_hours.warehouse_name
            and readings.hour_number = busy_hours.hour_number
    where readings.recency = 1

),

priced as (

    select
        slices.query_id,
        slices.warehouse_name,
        meters.credits as hour_credits,
        case
            when meters.credits is not null
                then coalesce(meters.credits * slices.executing_ms / meters.busy_ms, 0)
            else slices.share_ms / {{ hour_ms }} * slices.credits_per_hour * coalesce(rates.rate, 1)
        end as credits
    from slices
    left join meters
        on slices.warehouse_name = meters.warehouse_name and slices.hour_number = meters.hour_number
    left join {{ ref('cost_rates') }} as rates
        on upper(slices.warehouse_name) = rates.warehouse_name

)

select
    priced.query_id,
    priced.warehouse_name,
    null as idle_from,
    case when count(priced.credits) = count(*) then sum(priced.credits) end as credits,
    case
        when count(priced.hour_credits) = count(*) then 'metered'
        when count(priced.credits) = count(*) then 'estimated'
    end as cost_method
from priced
group by priced.query_id, priced.warehouse_name

union all

select
    'idle:' || warehouse_name || ':' || {{ as_text('hour_number') }} as query_id,
    warehouse_name,
    started_at as idle_from,
    credits,
    'metered' as cost_method
from meters
where busy_ms is null and credits != 0
