with source as (
    select * from {{ source('shop', 'customers') }}
),

renamed as (
    select
        id as customer_id,
        email,
        country as country_code,
        created_at as signed_up_at
    from source
)

select * from renamed
