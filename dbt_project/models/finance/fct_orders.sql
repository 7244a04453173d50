with orders as (
    select * from {{ ref('stg_orders') }}
),

payments as (
    select * from {{ ref('int_order_payments') }}
),

joined as (
    select
        orders.order_id,
        orders.customer_id,
        orders.sku,
        orders.quantity,
        orders.total_cents,
        orders.ordered_at,
        {% if var('break_demo') %}
            -- break_demo is on: stg_orders has no such column.
            orders.discount_cents,
        {% endif %}
        cast(orders.ordered_at as date) as order_date,
        coalesce(payments.revenue_cents, 0) as revenue_cents,
        coalesce(payments.refunded_cents, 0) as refunded_cents
    from orders
    left join payments on orders.order_id = payments.order_id
)

select * from joined
{% if var('double_orders') %}
    union all
    select * from joined -- noqa: AM04
    where order_id <= 3
{% endif %}
