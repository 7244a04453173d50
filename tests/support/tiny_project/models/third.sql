{{ config(tags=['hourly', 'growth']) }}
select id from {{ ref('second') }}
