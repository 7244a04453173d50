name: shop
profile: shop

models:
  shop:
    +materialized: table
