with orders as (
    select * from {{ ref('fct_orders') }}
),

by_day as (
    select
        order_date,
        count(*) as order_count,
        count(distinct customer_id) as customer_count,
        sum(revenue_cents) as revenue_cents,
        sum(refunded_cents) as refunded_cents
    from orders
    group by order_date
)

select * from by_day
