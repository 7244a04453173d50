with payouts as (
    select
        gross_usd,
        fees_usd,
        cast({{ dbt.date_trunc('month', 'paid_on') }} as date) as payout_month
    from {{ ref('stg_payouts') }}
),

by_month as (
    select
        payout_month,
        count(*) as payout_count,
        sum(gross_usd) as gross_usd,
        sum(fees_usd) as fees_usd,
        sum(gross_usd - fees_usd) as net_usd
    from payouts
    group by payout_month
)

select * from by_month
