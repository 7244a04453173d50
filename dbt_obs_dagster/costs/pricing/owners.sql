-- Who sent each statement. This and the files beside it run in a DuckDB of their own, in memory.
-- The statements that touch the time from `changed_from()` until `changed_until()` are priced.
-- Whole rows only pass through views, which take no memory. A join holds its right side.

create table read_twice as
select query_id
from (select query_id from raw_queries union all select query_id from neighbours)
group by query_id
having count(*) > 1;

-- Serverless features are billed apart, though their queries name a warehouse.
create view queries as
from (from raw_queries union all by name from neighbours)
where not starts_with(coalesce(warehouse_name, ''), 'COMPUTE_SERVICE_WH');

-- A query that came from two history sources counts once, with the figures that either has.
create table merged as
select query_id, max(columns(* exclude (query_id)))
from queries
semi join read_twice using (query_id)
group by query_id;

create view history as
from queries anti join read_twice using (query_id) union all by name from merged;

create table last_readings as
select *
from raw_query_readings
qualify row_number() over (partition by query_id, kind, hour_number order by collected_at desc) = 1;

create table logged as
with mentions as (
    select * from raw_statements
    union all by name
    select * exclude (outcome) from raw_node_results where query_id is not null
)
select
    query_id,
    max(attempt_id) as attempt_id,
    max(node_id) as node_id,
    max(coalesce(mentions.started_at, raw_attempts.started_at)) as started_at,
    max(duration_s) as duration_s,
    max(bytes_processed) as bytes_processed,
    max(bytes_billed) as bytes_billed,
    max(slot_ms) as slot_ms,
    bool_or(is_for_audit) as is_for_audit
from mentions
inner join raw_attempts using (attempt_id)
group by query_id;

create table wanted as
select query_id
from history
full join logged using (query_id)
where coalesce(history.finished_at, logged.started_at) >= changed_from()
    and coalesce(history.started_at, logged.started_at) < changed_until();

-- The name of a node that publishes an audited model has that model's id.
create macro published_by(node_id) as replace(
    regexp_replace(node_id, '^model\.([^.]+)\.dbt_obs_publish_(model|seed|snapshot)_', '\2.\1.'),
    '__dot__', '.'
);

create table named_owners as
with unlogged as (
    select query_id, started_at, is_ours, comment_target_name,
        published_by(comment_node_id) as comment_node_id,
        published_by(history.comment_node_id) != history.comment_node_id as is_for_audit,
        comment_invocation_id, coalesce(comment_invocation_id, label_invocation_id) as invocation_id
    from history
    anti join logged using (query_id)
    where is_ours or coalesce(history.comment_node_id, comment_target_name, invocation_id) is not null
),

marked as (
    from unlogged where is_ours is not true
),

invocations as (
    select invocation_id, min(attempt_id) as attempt_id from raw_attempts group by invocation_id
),

-- dbt's default comment names the node but not the invocation: find the one that was running it.
timed as (
    select marked.query_id, max(runs.attempt_id) as attempt_id
    from marked
    inner join (
        select node_id, raw_attempts.*
        from raw_node_results
        inner join raw_attempts using (attempt_id)
        where outcome != 'skipped'
    ) as runs on marked.comment_node_id = runs.node_id
    where marked.invocation_id is null
        and marked.started_at between runs.started_at and runs.finished_at
        and coalesce(marked.comment_target_name = coalesce(runs.job_target, runs.target_name), true)
    group by marked.query_id
)

select query_id, attempt_id, node_id, if(is_for_audit, 'audit', 'query_id') as matched_by
from logged

union all by name

select query_id, 'own_tag' as matched_by
from unlogged
where is_ours

union all by name

select
    query_id,
    coalesce(invocations.attempt_id, timed.attempt_id) as attempt_id,
    invocation_id as named_invocation_id,
    comment_node_id as node_id,
    case
        when is_for_audit then 'audit'
        when coalesce(comment_node_id, comment_invocation_id) is null and invocation_id is not null
            then 'label'
        else 'comment'
    end as matched_by
from marked
left join invocations using (invocation_id)
left join timed using (query_id);

create table owners as
with calls as (
    select session_id, started_at, finished_at, named_owners.*
    from named_owners
    inner join history using (query_id)
    where statement_type = 'CALL'
),

-- Of the rules that fit a statement, the one with the lowest number counts.
candidates as (
    -- A BigQuery script's children belong to whoever sent the script.
    select history.query_id, parents.* exclude (query_id), 1 as preference
    from history
    inner join named_owners as parents on history.parent_query_id = parents.query_id

    union all by name

    select *, 2 as preference from named_owners

    union all by name

    -- A Python model is a procedure, whose own queries carry no comment.
    select
        history.query_id, calls.attempt_id, calls.named_invocation_id, calls.node_id,
        'session' as matched_by, 3 as preference, calls.started_at as known_at
    from history
    inner join calls on history.session_id = calls.session_id
    where history.started_at between calls.started_at and calls.finished_at

    union all by name

    select
        query_id, dynamic_tables.* exclude (relation_name, first_at),
        'refresh' as matched_by, 4 as preference, first_at as known_at
    from last_readings
    inner join dynamic_tables using (relation_name)
    where first_at <= last_readings.started_at
),

-- Most statements fit one rule, and need not be sorted.
contested as (
    select query_id from candidates where preference != 2
)

select * exclude (preference, known_at) from candidates anti join contested using (query_id)

union all

select * exclude (preference, known_at)
from candidates
semi join contested using (query_id)
qualify row_number() over (partition by query_id order by preference, known_at desc, node_id) = 1;

drop table named_owners;
