data_tests:
  - name: assert_daily_revenue_adds_up
    description: Revenue by day adds up to revenue by order.
  - name: assert_subscriptions_follow_sign_up
    description: No subscription starts before its customer signed up.
