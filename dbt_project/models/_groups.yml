groups:
  - name: finance
    owner:
      name: Finance data
      email: finance-data@example.com
  - name: growth
    owner:
      name: Growth data
      email: growth-data@example.com
  - name: product
    owner:
      name: Product data
      email: product-data@example.com
