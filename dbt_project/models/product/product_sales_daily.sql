with orders as (
    select * from {{ ref('fct_orders') }}
),

products as (
    select * from {{ ref('products') }}
),

by_day as (
    select
        orders.order_date,
        orders.sku,
        products.product_name,
        sum(orders.quantity) as bags_sold,
        sum(orders.revenue_cents) as revenue_cents,
        sum(orders.revenue_cents - orders.quantity * products.unit_cost_cents) as margin_cents
    from orders
    left join products on orders.sku = products.sku
    group by orders.order_date, orders.sku, products.product_name
),

keyed as (
    select
        order_date,
        sku,
        product_name,
        bags_sold,
        revenue_cents,
        margin_cents,
        {{ dbt.concat([dbt.cast('order_date', dbt.type_string()), "'/'", 'sku']) }} as sales_key
    from by_day
)

select * from keyed
