models:
  - name: stg_page_views
    description: Pages viewed in the shop.
    config:
      tags: [hourly]
    columns:
      - name: page_view_id
        description: The page view.

  - name: stg_reviews
    description: Customers' reviews of coffees.
    config:
      tags: [nightly]
    columns:
      - name: review_id
        description: The review.
      - name: stars
        description: From 1 to 5.
