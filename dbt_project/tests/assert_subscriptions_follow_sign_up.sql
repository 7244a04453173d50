-- No subscription starts before its customer signed up.
-- One parent is hourly and one nightly, and dbt selects the test with either. On a new database the
-- other does not exist yet, and there is nothing to compare.
{% set customers = ref('stg_customers') %}
{% set subscriptions = ref('dim_subscriptions') %}

{% if load_relation(customers) and load_relation(subscriptions) %}
    select subscriptions.subscription_id
    from {{ subscriptions }} as subscriptions
    inner join {{ customers }} as customers on subscriptions.customer_id = customers.customer_id
    where subscriptions.started_at < customers.signed_up_at
{% else %}
    select 1 as subscription_id limit 0 -- noqa: AM09
{% endif %}
