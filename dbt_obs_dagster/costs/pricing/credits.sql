-- Shares Snowflake's credits among its queries, our own idle time, and other idle time.

create macro hour_ms() as 3600000::bigint;
create macro within(ms, hour_number) as least(greatest(ms - hour_number * hour_ms(), 0), hour_ms());

-- An adaptive warehouse meters each query by itself.
create table adaptive as
select query_id, warehouse_name, hour_number, credits
from history
inner join last_readings using (query_id)
where kind = 'adaptive';

create view running as
select
    query_id, warehouse_name, cluster_number, credits_per_hour, multiplier,
    from_ms, until_ms, first_hour, last_hour,
    1000 * coalesce(auto_suspend_s, 600) as suspend_ms,
    until_ms + least(suspend_ms, hour_ms()) as stop_ms,
    matched_by is not null as is_ours
from history
left join (from owners where matched_by = 'own_tag') using (query_id)
anti join adaptive using (query_id)
where warehouse_size is not null;

create table meters as
select warehouse_name, hour_number, arg_max(credits, collected_at) as credits
from raw_metering
group by warehouse_name, hour_number;

-- The hours in which our own queries ran on a warehouse, or kept it awake.
create table our_hours as
select warehouse_name, hour_number, max(suspend_ms) > hour_ms() as never_sleeps,
    arg_max(credits_per_hour, until_ms) as credits_per_hour,
    arg_max(multiplier, until_ms) as multiplier
from (
    select *, unnest(generate_series(first_hour, stop_ms // hour_ms())) as hour_number
    from running
    where is_ours
)
group by warehouse_name, hour_number;

-- One row for each query and each hour that it touches.
create table slices as
select query_id, warehouse_name, cluster_number, credits_per_hour, is_ours, hour_number,
    within(from_ms, hour_number) as from_ms, within(until_ms, hour_number) as until_ms,
    (within(until_ms, hour_number) - within(from_ms, hour_number))::double as executing_ms
from (select *, unnest(generate_series(first_hour, last_hour)) as hour_number from running);

-- A metered hour in which we had no part is shared by execution time, and needs no such shares.
create table cluster_shares as
with by_time_alone as (
    from meters anti join our_hours using (warehouse_name, hour_number) where credits is not null
),

events as (
    select slices.rowid as slice, warehouse_name, hour_number, cluster_number,
        unnest([1, -1]) as step, unnest([from_ms, until_ms]) as at_ms
    from slices
    anti join by_time_alone using (warehouse_name, hour_number)
),

gaps as (
    select *,
        at_ms - lag(at_ms) over in_order as gap_ms,
        sum(step) over in_order - step as running_before
    from events
    window in_order as (
        partition by warehouse_name, hour_number, cluster_number order by at_ms, slice, step
        rows unbounded preceding
    )
),

-- This clock runs at 1/n while n queries share the cluster, so a query's share of the cluster is
-- what the clock gains between its start and its stop. It needs no join of queries to queries.
clock as (
    select slice, step,
        sum(if(running_before > 0, gap_ms / running_before::double, 0)) over (
            partition by warehouse_name, hour_number, cluster_number order by at_ms
        ) as clock_ms
    from gaps
)

select slice, abs(sum(step * clock_ms)) as share_ms
from clock
group by slice;

create view shared_slices as
select slices.*, share_ms from slices left join cluster_shares on slices.rowid = slice;

-- How long each warehouse that we used was awake in each hour, and how long it would have been
-- without us. One that waits more than an hour to suspend is taken to be always awake.
create table awake as
with wakes as (
    select warehouse_name, with_ours, from_ms, stop_ms
    from running
    semi join our_hours using (warehouse_name)
    cross join (values (true), (false)) as cases (with_ours)
    where with_ours or not is_ours
),

-- What each query adds to the time that earlier ones keep the warehouse awake.
added as (
    select *, greatest(from_ms, max(stop_ms) over (
        partition by warehouse_name, with_ours order by from_ms, stop_ms
        rows between unbounded preceding and 1 preceding
    )) as start_ms
    from wakes
),

pieces as (
    select *, unnest(generate_series(start_ms // hour_ms(), stop_ms // hour_ms())) as hour_number
    from added
    where stop_ms > start_ms
),

totals as (
    select warehouse_name, hour_number,
        sum(if(with_ours, within(stop_ms, hour_number) - within(start_ms, hour_number), 0))
            as with_ms,
        sum(if(with_ours, 0, within(stop_ms, hour_number) - within(start_ms, hour_number)))
            as without_ms
    from pieces
    group by warehouse_name, hour_number
)

select warehouse_name, hour_number, credits_per_hour, multiplier,
    if(never_sleeps, hour_ms(), with_ms) as awake_ms,
    if(never_sleeps, 0, with_ms - without_ms) as caused_ms
from totals
inner join our_hours using (warehouse_name, hour_number);

create table hours as
with taken as (
    select warehouse_name, hour_number, sum(credits) as credits from adaptive group by all
),

busy as (
    select warehouse_name, hour_number,
        sum(share_ms) as busy_ms,
        sum(share_ms) filter (is_ours) as our_ms,
        nullif(sum(executing_ms) filter (not is_ours), 0) as their_ms
    from shared_slices
    group by warehouse_name, hour_number
),

timed as (
    select warehouse_name, hour_number, awake.credits_per_hour, awake.multiplier, their_ms,
        case
            when taken.credits is null then meters.credits
            when meters.credits is not null then greatest(meters.credits - taken.credits, 0)
        end as credits,
        nullif(greatest(awake_ms, busy_ms), 0) as whole_ms,
        coalesce(our_ms, 0) as our_busy_ms,
        greatest(caused_ms - our_busy_ms, 0) as our_idle_ms
    from meters
    full join busy using (warehouse_name, hour_number)
    full join awake using (warehouse_name, hour_number)
    left join taken using (warehouse_name, hour_number)
)

-- We pay for our own time at the hour's average rate, and the other queries share the rest.
select *,
    coalesce(credits / whole_ms, 0) as credits_per_ms,
    credits - credits_per_ms * (our_busy_ms + our_idle_ms) as their_credits
from timed;

create table shares as
with priced as (
    select slices.query_id, hours.credits is not null as is_metered,
        case
            when not is_metered then 0
            when is_ours then credits_per_ms * share_ms
            else coalesce(their_credits * executing_ms / their_ms, 0)
        end as metered,
        if(is_metered, 0, share_ms / hour_ms() * slices.credits_per_hour) as estimated
    from shared_slices as slices
    left join hours using (warehouse_name, hour_number)
    semi join wanted using (query_id)
)

select query_id, sum(metered) as metered_credits,
    if(count(estimated) = count(*), sum(estimated), null) as estimated_credits,
    case
        when bool_and(is_metered) then 'metered'
        when count(estimated) = count(*) then 'estimated'
    end as cost_method
from priced
group by query_id

union all

select query_id, sum(credits), 0, 'metered'
from adaptive
group by query_id;

create table idle_hours as
select
    'idle:' || warehouse_name || ':' || hour_number as query_id,
    warehouse_name, hour_number, 'idle' as used_by,
    their_credits as metered_credits, 0 as estimated_credits, 'metered' as cost_method
from hours
where their_ms is null and abs(their_credits) > 1e-10

union all by name

select
    'dbt_obs_idle:' || warehouse_name || ':' || hour_number as query_id,
    warehouse_name, hour_number, 'dbt_obs' as used_by, multiplier,
    credits_per_ms * our_idle_ms as metered_credits,
    if(credits is null, our_idle_ms / hour_ms() * credits_per_hour, 0) as estimated_credits,
    if(credits is null, 'estimated', 'metered') as cost_method
from hours
where our_idle_ms >= 1 and coalesce(credits, credits_per_hour) is not null;

drop table slices;
drop table cluster_shares;
