{%- set columns = [
    'attempt_id', 'project_name', 'target_name', 'job_name', 'attempt_started_at', 'node_id',
    'name', 'resource_type', 'domain', 'reusable', 'cause', 'reason', 'duration_s', 'saved_s',
    'built_in', 'reported_at'
] -%}
{#- It is written out twice, since a filter does not reach into a CTE that has two readers. -#}
{%- set decisions -%}
(

    select
        results.attempt_id,
        attempts.project_name,
        attempts.target_name,
        attempts.job_name,
        attempts.started_at as attempt_started_at,
        results.node_id,
        results.name,
        results.resource_type,
        results.domain,
        results.reusable,
        results.reuse_cause as cause,
        results.reuse_reason as reason,
        results.duration_s,
        results.saved_s,
        results.built_in,
        results.reported_at,
        results.statement_s,
        attempts.statement_s is not null as is_summed
    from {{ source('dbt_obs', 'raw_node_results') }} as results
    inner join {{ source('dbt_obs', 'raw_attempts') }} as attempts
        on results.attempt_id = attempts.attempt_id
    where results.reusable is not null

)
{%- endset -%}

-- The attempt's start is among the keys so that a filter on it applies before the grouping.
with own_costs as (

    select
        sent.attempt_id,
        sent.attempt_started_at,
        sent.node_id,
        {{ cost_totals('sent') }}
    from {{ ref('int_statement_costs') }} as sent
    where
        sent.attempt_id in (
            select unsummed.attempt_id
            from {{ source('dbt_obs', 'raw_attempts') }} as unsummed
            where unsummed.statement_s is null
        )
    group by sent.attempt_id, sent.attempt_started_at, sent.node_id

),

kept_costs as (

    select
        sent.attempt_id,
        sent.node_id,
        {{ cost_totals('sent') }}
    from {{ ref('int_statement_costs') }} as sent
    where
        sent.attempt_id in (
            select kept.built_in
            from {{ source('dbt_obs', 'raw_node_results') }} as kept
            where kept.built_in is not null
        )
    group by sent.attempt_id, sent.node_id

),

prices as (

    select max(rate) as hourly_rate
    from {{ ref('cost_rates') }}
    where rate_name = 'hourly_rate'

),

-- Where costs are estimated from dbt's log, a result is loaded with its statements' time, and the
-- statements are not read again.
costed as (

    select
        {%- for column in columns %}
            decisions.{{ column }},
        {%- endfor %}
        decisions.statement_s * prices.hourly_rate / 3600 as cost,
        {{ as_float('null') }} as credits
    from {{ decisions }} as decisions
    cross join prices
    where decisions.is_summed

    union all

    select
        {%- for column in columns %}
            decisions.{{ column }},
        {%- endfor %}
        own_costs.cost,
        own_costs.credits
    from {{ decisions }} as decisions
    left join own_costs
        on
            decisions.attempt_id = own_costs.attempt_id
            and decisions.attempt_started_at = own_costs.attempt_started_at
            and decisions.node_id = own_costs.node_id
    where not decisions.is_summed

)

select
    costed.*,
    case when costed.reusable then coalesce(kept_costs.cost, costed.cost) end as saved_cost,
    case when costed.reusable then coalesce(kept_costs.credits, costed.credits) end
        as saved_credits,
    costed.built_in is not null as reused
from costed
left join kept_costs
    on costed.built_in = kept_costs.attempt_id and costed.node_id = kept_costs.node_id
