name: marketing
profile: marketing

models:
  marketing:
    +materialized: table
