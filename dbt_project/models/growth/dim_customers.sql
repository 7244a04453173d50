with customers as (
    select * from {{ ref('stg_customers') }}
),

spending as (
    select
        customer_id,
        count(*) as order_count,
        sum(revenue_cents) as revenue_cents,
        max(ordered_at) as last_ordered_at
    from {{ ref('fct_orders') }}
    group by customer_id
),

joined as (
    select
        customers.customer_id,
        customers.country_code,
        customers.signed_up_at,
        spending.last_ordered_at,
        coalesce(spending.order_count, 0) as order_count,
        coalesce(spending.revenue_cents, 0) as lifetime_revenue_cents
    from customers
    left join spending on customers.customer_id = spending.customer_id
)

select * from joined
