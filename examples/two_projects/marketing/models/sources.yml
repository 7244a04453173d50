sources:
  - name: core
    tables:
      - name: orders
        columns:
          - name: campaign
            data_tests: [not_null]
