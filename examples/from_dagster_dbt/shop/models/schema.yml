# One Python asset loads both tables, so both sources name its key.
sources:
  - name: raw
    tables:
      - name: orders
        config:
          meta:
            dagster: {asset_key: [shop_export]}
        columns:
          - name: order_id
            data_tests: [unique]
      - name: customers
        config:
          meta:
            dagster: {asset_key: [shop_export]}

models:
  - name: paid_orders
    columns:
      - name: amount
        data_tests: [not_null]

  - name: orders
    columns:
      - name: order_id
        description: One row for each paid order.
        data_tests: [unique]
