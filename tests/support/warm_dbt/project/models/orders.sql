{{ config(materialized='incremental', post_hook='select 1') }}
select id from {{ ref('plans') }}
