exposures:
  - name: trading_dashboard
    label: Trading dashboard
    description: Today's revenue and best-selling coffees, on the roastery's wall.
    type: dashboard
    maturity: high
    url: https://bi.example.com/dashboards/trading
    owner:
      name: Finance data
      email: finance-data@example.com
    depends_on:
      - ref('revenue_daily')
      - ref('product_sales_daily')
