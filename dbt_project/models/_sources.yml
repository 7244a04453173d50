sources:
  - name: shop
    description: The web shop's database, simulated by the load_raw_data hook. Times are in UTC.
    schema: "{{ target.schema }}_shop"
    config:
      loaded_at_field: created_at
      freshness:
        warn_after: {count: 3, period: hour}
        error_after: {count: 12, period: hour}
    tables:
      - name: customers
        description: One row for each account.
        config:
          tags: [growth]
      - name: orders
        description: One row for each order. An order holds one coffee.
        config:
          tags: [finance]
        columns:
          - name: id
            description: The order number.
            data_tests: [unique]
      - name: payments
        description: One row for each charge or refund.
        config:
          tags: [finance]
      - name: subscriptions
        description: One row for each subscription, overwritten when it is canceled.
        config:
          tags: [finance]
      - name: reviews
        description: One row for each review of a coffee.
        config:
          tags: [product]
          freshness:
            warn_after: {count: 1, period: day}
            error_after: {count: 3, period: day}
      - name: page_views
        description: One row for each page viewed.
        config:
          tags: [product]
          freshness:
            warn_after: {count: 30, period: minute}
            error_after: {count: 2, period: hour}

  - name: partners
    description: Reports that advertising partners send as CSV files.
    schema: "{{ target.schema }}_partners"
    config:
      tags: [growth]
    tables:
      - name: ad_spend
        description: Lines of the partners' reports. A report that is sent again repeats its lines.
        columns:
          - name: spend_date
            description: The day on which the ads ran.
            data_type: date
          - name: channel
            description: Where the ads ran, such as search or social.
            data_type: text
          - name: campaign
            description: The campaign's name.
            data_type: text
          - name: clicks
            description: Clicks on the ads.
            data_type: integer
          - name: spend
            description: The cost in dollars.
            data_type: decimal(12, 2)

  - name: billing_provider
    description: The payment processor's records, which an outside loader copies in.
    schema: "{{ target.schema }}_billing_provider"
    config:
      tags: [finance]
    tables:
      - name: payouts
        description: One row for each transfer to the shop's bank account.
        columns:
          - name: id
            description: The processor's reference.
            data_type: text
          - name: paid_on
            description: The day of the transfer.
            data_type: date
          - name: gross
            description: Dollars collected from customers.
            data_type: decimal(12, 2)
          - name: fees
            description: Dollars that the processor kept.
            data_type: decimal(12, 2)
