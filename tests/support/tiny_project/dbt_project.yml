# Files in flags/ change what the models do when they run, so no test has to parse again.
name: tiny
profile: tiny

models:
  tiny:
    +materialized: table
