-- Every cent that an order earned appears on exactly one day.
with orders as (
    select coalesce(sum(revenue_cents), 0) as order_cents from {{ ref('fct_orders') }}
),

daily as (
    select coalesce(sum(revenue_cents), 0) as daily_cents from {{ ref('revenue_daily') }}
)

select
    orders.order_cents,
    daily.daily_cents
from orders
cross join daily
where orders.order_cents != daily.daily_cents
