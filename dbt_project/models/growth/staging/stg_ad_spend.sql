with source as (
    select * from {{ source('partners', 'ad_spend') }}
),

renamed as (
    select
        spend_date,
        channel,
        campaign,
        clicks,
        spend as spend_usd
    from source
)

select * from renamed
