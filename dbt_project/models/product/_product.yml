models:
  - name: fct_page_views
    description: One row for each page viewed, loaded in batches.
    config:
      tags: [hourly]
      meta:
        owner: storefront-team@example.com
    columns:
      - name: page_view_id
        description: The page view.
        data_tests: [unique, not_null]
      - name: site_area
        description: One of home, catalog, cart and checkout.

  - name: product_sales_daily
    description: One row for each day and coffee sold.
    config:
      tags: [hourly]
    columns:
      - name: sales_key
        description: The day in UTC and the stock code, joined by a slash.
        data_tests: [unique, not_null]
      - name: margin_cents
        description: Revenue less the cost of the bags, refunded ones included.

  - name: product_ratings
    description: One row for each coffee that has a review.
    config:
      tags: [nightly]
    columns:
      - name: sku
        description: The coffee's stock code.
        data_tests: [unique, not_null]
      - name: poor_review_count
        description: Reviews with one or two stars.
