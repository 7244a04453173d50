with ad_spend as (
    select * from {{ ref('ad_spend_daily') }}
),

by_campaign as (
    select
        campaign,
        min(spend_date) as first_spend_date,
        max(spend_date) as last_spend_date,
        sum(clicks) as total_clicks,
        sum(spend_usd) as total_spend_usd,
        round(sum(spend_usd) / nullif(sum(clicks), 0), 2) as cost_per_click_usd
    from ad_spend
    group by campaign
)

select * from by_campaign
