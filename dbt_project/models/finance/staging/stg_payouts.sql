with source as (
    select * from {{ source('billing_provider', 'payouts') }}
),

renamed as (
    select
        id as payout_id,
        paid_on,
        gross as gross_usd,
        fees as fees_usd
    from source
)

select * from renamed
