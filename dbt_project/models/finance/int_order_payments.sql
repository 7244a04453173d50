{{ config(materialized='ephemeral') }}

with payments as (
    select * from {{ ref('fct_payments') }}
),

by_order as (
    select
        order_id,
        sum(net_cents) as revenue_cents,
        sum(case when payment_kind = 'refund' then -net_cents else 0 end) as refunded_cents
    from payments
    group by order_id
)

select * from by_order
