with subscriptions as (
    select * from {{ ref('subscriptions_snapshot') }}
    where dbt_valid_to is null
),

plans as (
    select * from {{ ref('plans') }}
),

joined as (
    select
        subscriptions.subscription_id,
        subscriptions.customer_id,
        subscriptions.plan_code,
        plans.plan_name,
        plans.monthly_price_cents,
        subscriptions.status,
        subscriptions.started_at,
        case when subscriptions.status = 'canceled' then subscriptions.updated_at end as canceled_at
    from subscriptions
    left join plans on subscriptions.plan_code = plans.plan_code
)

select * from joined
