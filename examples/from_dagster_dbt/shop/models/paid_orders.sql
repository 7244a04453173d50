{{ config(materialized='ephemeral') }}

select *
from {{ source('raw', 'orders') }}
where amount > 0
