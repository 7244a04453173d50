{{ config(tags=['hourly']) }}

select
    orders.order_id,
    orders.ordered_at,
    orders.amount,
    customers.country
from {{ ref('paid_orders') }} as orders
inner join {{ source('raw', 'customers') }} as customers
    on orders.customer_id = customers.customer_id
