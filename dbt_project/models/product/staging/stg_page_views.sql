with source as (
    select * from {{ source('shop', 'page_views') }}
),

renamed as (
    select
        id as page_view_id,
        session_id,
        path as page_path,
        utm_medium,
        created_at as viewed_at
    from source
)

select * from renamed
