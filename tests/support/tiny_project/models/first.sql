{{ config(tags=['hourly', 'finance']) }}
select case when {{ flag('null') }} then null else 1 end as id
