seeds:
  - name: products
    description: The coffees on sale, one row for each.
    config:
      group: product
      tags: [hourly, product]
    columns:
      - name: sku
        description: The coffee's stock code.
        data_tests: [unique]
      - name: unit_cost_cents
        description: What one bag costs to buy, roast and pack.

  - name: plans
    description: The subscription plans, one row for each.
    config:
      group: finance
      tags: [nightly, finance]
    columns:
      - name: plan_code
        description: The plan's code in the shop.
        data_tests: [unique]
