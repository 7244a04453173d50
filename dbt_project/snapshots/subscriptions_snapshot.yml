snapshots:
  - name: subscriptions_snapshot
    description: Every state in which a nightly run has seen a subscription, one row for each.
    relation: ref('stg_subscriptions')
    config:
      group: finance
      tags: [nightly, finance]
      unique_key: subscription_id
      strategy: timestamp
      updated_at: updated_at
    columns:
      - name: subscription_id
        description: The subscription. Unique among rows whose dbt_valid_to is null.
