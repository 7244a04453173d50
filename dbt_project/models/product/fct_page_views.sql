{{ config(materialized='incremental', unique_key='page_view_id') }}

with batch as (
    {{ incremental_batch(ref('stg_page_views'), 'viewed_at', 'page_view_id') }}
),

classified as (
    select
        page_view_id,
        session_id,
        page_path,
        utm_medium,
        viewed_at,
        case page_path
            when '/' then 'home'
            when '/cart' then 'cart'
            when '/checkout' then 'checkout'
            else 'catalog'
        end as site_area
    from batch
)

select * from classified
