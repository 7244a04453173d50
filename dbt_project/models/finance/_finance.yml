models:
  - name: fct_payments
    description: One row for each charge or refund, loaded in batches.
    config:
      tags: [hourly]
      meta:
        owner: payments-team@example.com
    columns:
      - name: payment_id
        description: The charge or refund.
        data_tests: [unique, not_null]
      - name: payment_kind
        description: Which way the money moved.
        data_tests:
          - accepted_values:
              arguments:
                values: [charge, refund]
      - name: net_cents
        description: Positive for a charge, negative for a refund.

  - name: int_order_payments
    description: One row for each order that has a payment.
    config:
      tags: [hourly]
    columns:
      - name: order_id
        description: The order number.
        data_tests: [unique]

  - name: fct_orders
    description: One row for each order, with what it earned.
    config:
      tags: [hourly]
    columns:
      - name: order_id
        description: The order number.
        data_tests: [unique, not_null]
      - name: customer_id
        description: Who ordered.
        data_tests:
          - relationships:
              arguments:
                to: ref('stg_customers')
                field: customer_id
      - name: revenue_cents
        description: Charges less refunds. Zero until the order's payment is loaded.

  - name: revenue_daily
    description: One row for each day with orders. A refund counts on the day of its order.
    config:
      tags: [hourly]
    columns:
      - name: order_date
        description: The day, in UTC.
        data_tests: [unique, not_null]
      - name: revenue_cents
        description: Charges less refunds.

  - name: dim_subscriptions
    description: One row for each subscription, as of the last snapshot.
    config:
      tags: [nightly]
    columns:
      - name: subscription_id
        description: The subscription.
        data_tests: [unique, not_null]
      - name: canceled_at
        description: Null while the subscription is active.

  - name: mrr_by_plan
    description: One row for each plan that has had a subscriber.
    config:
      tags: [nightly]
    columns:
      - name: plan_code
        description: The plan.
        data_tests: [unique, not_null]
      - name: mrr_cents
        description: Monthly recurring revenue from active subscriptions.

  - name: payouts_monthly
    description: One row for each month with a payout.
    config:
      tags: [external]
      meta:
        owner: payments-team@example.com
    columns:
      - name: payout_month
        description: The first day of the month.
        data_tests: [unique, not_null]
      - name: net_usd
        description: What reached the bank account.

unit_tests:
  - name: revenue_daily_counts_a_returning_customer_once
    model: revenue_daily
    given:
      - input: ref('fct_orders')
        rows:
          - {order_date: "2025-01-06", customer_id: 1, revenue_cents: 1400, refunded_cents: 0}
          - {order_date: "2025-01-06", customer_id: 1, revenue_cents: 0, refunded_cents: 1900}
    expect:
      rows:
        - {order_count: 2, customer_count: 1, revenue_cents: 1400, refunded_cents: 1900}

  - name: mrr_leaves_out_canceled_subscriptions
    model: mrr_by_plan
    given:
      - input: ref('dim_subscriptions')
        rows:
          - {plan_code: taster, status: active, monthly_price_cents: 1500}
          - {plan_code: taster, status: active, monthly_price_cents: 1500}
          - {plan_code: taster, status: canceled, monthly_price_cents: 1500}
    expect:
      rows:
        - {plan_code: taster, active_count: 2, mrr_cents: 3000, lost_mrr_cents: 1500}
