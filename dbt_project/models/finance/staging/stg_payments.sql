with source as (
    select * from {{ source('shop', 'payments') }}
),

renamed as (
    select
        id as payment_id,
        order_id,
        kind as payment_kind,
        method as payment_method,
        amount_cents,
        created_at as paid_at
    from source
)

select * from renamed
