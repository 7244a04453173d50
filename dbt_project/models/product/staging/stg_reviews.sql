with source as (
    select * from {{ source('shop', 'reviews') }}
),

renamed as (
    select
        id as review_id,
        sku,
        stars,
        created_at as reviewed_at
    from source
)

select * from renamed
