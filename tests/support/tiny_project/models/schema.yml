models:
  - name: first
    columns:
      - name: id
        data_tests: [not_null]
