groups: [{name: finance, owner: {name: Finance}}]
models:
  - {name: orders, columns: [{name: id, data_tests: [not_null]}]}
sources:
  - name: raw
    schema: main
    tables:
      - name: plans
        columns: [{name: id}]
        config:
          loaded_at_field: now()
          freshness: {warn_after: {count: 1, period: day}}
unit_tests:
  - name: keeps_the_id
    model: one
    # dbt would read an input with its static parser, which the server must never start.
    given: []
    expect: {rows: [{id: 1}]}
exposures:
  - {name: board, type: dashboard, owner: {name: Finance}, depends_on: [ref('orders')]}
