with source as (
    select * from {{ source('shop', 'orders') }}
),

renamed as (
    select
        id as order_id,
        customer_id,
        sku,
        quantity,
        total_cents,
        created_at as ordered_at
    from source
)

select * from renamed
