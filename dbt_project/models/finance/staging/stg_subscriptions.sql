with source as (
    select * from {{ source('shop', 'subscriptions') }}
),

renamed as (
    select
        id as subscription_id,
        customer_id,
        plan_code,
        status,
        created_at as started_at,
        updated_at
    from source
)

select * from renamed
