models:
  - name: dim_customers
    description: One row for each customer, with what they have spent.
    config:
      tags: [hourly]
    columns:
      - name: customer_id
        description: The account.
        data_tests: [unique, not_null]
      - name: lifetime_revenue_cents
        description: Charges less refunds, over all orders.

  - name: fct_sessions
    description: One row for each visit to the shop.
    config:
      tags: [hourly]
    columns:
      - name: session_id
        description: The visit.
        data_tests: [unique, not_null]
      - name: channel
        description: What brought the visitor; direct when no campaign did.
        data_tests: [not_null]

  - name: retention_cohorts
    description: One row for each day on which subscriptions started.
    config:
      tags: [nightly]
    columns:
      - name: cohort_date
        description: The day, in UTC.
        data_tests: [unique, not_null]
      - name: retained_percent
        description: The share of that day's subscriptions that is still active.

  - name: ad_spend_daily
    description: One row for each day, channel and campaign. Identical report lines count once.
    config:
      tags: [external]
    columns:
      - name: ad_spend_key
        description: The day, channel and campaign, joined by slashes.
        data_tests: [unique, not_null]

  - name: campaign_performance
    description: One row for each advertising campaign.
    config:
      tags: [external]
      meta:
        owner: marketing-team@example.com
    columns:
      - name: campaign
        description: The campaign's name.
        data_tests: [unique, not_null]
      - name: cost_per_click_usd
        description: Null for a campaign with no clicks.

unit_tests:
  - name: ad_spend_counts_a_resent_line_once
    model: ad_spend_daily
    given:
      - input: ref('stg_ad_spend')
        rows:
          - {spend_date: "2025-01-06", channel: search, campaign: brand, clicks: 10, spend_usd: 4}
          - {spend_date: "2025-01-06", channel: search, campaign: brand, clicks: 10, spend_usd: 4}
          - {spend_date: "2025-01-06", channel: search, campaign: brand, clicks: 5, spend_usd: 3}
    expect:
      rows:
        - {ad_spend_key: 2025-01-06/search/brand, clicks: 15}
