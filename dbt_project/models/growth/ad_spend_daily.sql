-- Partners resend reports, so identical lines count once.
with report_lines as (
    select distinct
        spend_date,
        channel,
        campaign,
        clicks,
        spend_usd
    from {{ ref('stg_ad_spend') }}
),

by_day as (
    select
        spend_date,
        channel,
        campaign,
        sum(clicks) as clicks,
        sum(spend_usd) as spend_usd
    from report_lines
    group by spend_date, channel, campaign
),

keyed as (
    select
        spend_date,
        channel,
        campaign,
        clicks,
        spend_usd,
        {{ dbt.concat([
            dbt.cast('spend_date', dbt.type_string()), "'/'", 'channel', "'/'", 'campaign'
        ]) }} as ad_spend_key
    from by_day
)

select * from keyed
