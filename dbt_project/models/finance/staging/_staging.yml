models:
  - name: stg_orders
    description: Orders as the shop records them.
    config:
      tags: [hourly]
    columns:
      - name: order_id
        description: The order number.

  - name: stg_payments
    description: Charges and refunds, both with positive amounts.
    config:
      tags: [hourly]
    columns:
      - name: payment_id
        description: The charge or refund.

  - name: stg_subscriptions
    description: Subscriptions in their present state.
    config:
      tags: [nightly]
    columns:
      - name: subscription_id
        description: The subscription.

  - name: stg_payouts
    description: Transfers from the payment processor.
    config:
      tags: [external]
    columns:
      - name: payout_id
        description: The processor's reference.
        data_tests: [unique]
