"""Models that several tests add to the tiny project."""

# A row with the id -1 is never selected, so it stands for history that only the table holds.
LEDGER = """
{{ config(
    materialized=var('kind', 'incremental'),
    unique_key='id',
    full_refresh=var('rebuild', none),
    tags=['nightly', 'finance'],
) }}
select 1 as id
"""
