{%- set totals = ['query_count', 'unknown_cost_count', 'credits', 'cost', 'cost_method'] -%}

{#- This bound repeats the joins, but only a bound on a row's own time lets a database skip the
    older ones, and on Postgres only `started_at` is indexed. The extra hour allows for a
    warehouse's clock. -#}
{%- set since -%}
    (select {{ dbt.dateadd('hour', -1, 'min(recent.started_at)') }} from attempts as recent)
{%- endset -%}

-- Every recording reads this, so unlike fct_node_costs it leaves old rows and manifests unread.
with attempts as (

    select
        launched.attempt_id,
        launched.dagster_run_id,
        launched.started_at
    from {{ source('dbt_obs', 'raw_attempts') }} as launched
    where
        launched.dagster_run_id is not null
        and launched.started_at >= (
            select {{ dbt.dateadd('hour', -24, 'max(peers.started_at)') }}
            from {{ source('dbt_obs', 'raw_attempts') }} as peers
            where peers.dagster_run_id is not null
        )

),

costs as (

    select
        sent.attempt_id,
        sent.node_id,
        {{ cost_totals('sent') }}
    from {{ ref('int_statement_costs') }} as sent
    inner join attempts on sent.attempt_id = attempts.attempt_id
    where sent.started_at >= {{ since }}
    group by sent.attempt_id, sent.node_id

),

ranked as (

    select
        results.node_id,
        attempts.attempt_id,
        attempts.dagster_run_id,
        attempts.started_at as attempt_started_at,
        results.duration_s,
        {%- for column in totals %}
            costs.{{ column }},
        {%- endfor %}
        row_number() over (
            partition by results.node_id
            order by attempts.started_at desc, attempts.attempt_id desc, results.result_index desc
        ) as recency
    from {{ source('dbt_obs', 'raw_node_results') }} as results
    inner join attempts on results.attempt_id = attempts.attempt_id
    inner join costs on results.attempt_id = costs.attempt_id and results.node_id = costs.node_id
    where
        results.started_at >= {{ since }}
        and results.resource_type in ('model', 'seed', 'snapshot')
        and results.status = 'success'
        and costs.cost_method is not null

)

select
    node_id,
    attempt_id,
    dagster_run_id,
    attempt_started_at,
    duration_s,
    {{ totals | join(', ') }}
from ranked
where recency = 1
