models:
  - name: stg_customers
    description: Customer accounts.
    config:
      tags: [hourly]
    columns:
      - name: customer_id
        description: The account.

  - name: stg_ad_spend
    description: Lines of the partners' reports, repeats included.
    config:
      tags: [external]
    columns:
      - name: campaign
        description: The campaign's name.
