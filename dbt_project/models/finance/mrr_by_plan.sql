with subscriptions as (
    select * from {{ ref('dim_subscriptions') }}
),

by_plan as (
    select
        plan_code,
        sum(case when status = 'active' then 1 else 0 end) as active_count,
        sum(case when status = 'active' then monthly_price_cents else 0 end) as mrr_cents,
        sum(case when status = 'canceled' then monthly_price_cents else 0 end) as lost_mrr_cents
    from subscriptions
    group by plan_code
)

select * from by_plan
