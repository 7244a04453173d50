{{ config(materialized='incremental', unique_key='payment_id') }}

with batch as (
    {{ incremental_batch(ref('stg_payments'), 'paid_at', 'payment_id') }}
),

signed as (
    select
        payment_id,
        order_id,
        payment_kind,
        payment_method,
        paid_at,
        case when payment_kind = 'refund' then -amount_cents else amount_cents end as net_cents
    from batch
)

select * from signed
