{# The web shop's own tables. The shop opens at midnight UTC, three weeks before the first run. #}
{% macro load_shop(now) %}
    {% set id, text, timestamp = dbt.type_bigint(), dbt.type_string(), dbt.type_timestamp() %}
    {% set integer = dbt.type_int() %}

    {% set customers = raw_table('shop', 'customers', {
        'id': id, 'email': text, 'country': text, 'created_at': timestamp, 'referrer': text,
    }) %}
    {% set orders = raw_table('shop', 'orders', {
        'id': id, 'customer_id': id, 'sku': text, 'quantity': integer, 'total_cents': integer,
        'created_at': timestamp,
    }) %}
    {% set payments = raw_table('shop', 'payments', {
        'id': id, 'order_id': id, 'kind': text, 'method': text, 'amount_cents': integer,
        'created_at': timestamp,
    }) %}
    {% set subscriptions = raw_table('shop', 'subscriptions', {
        'id': id, 'customer_id': id, 'plan_code': text, 'status': text,
        'created_at': timestamp, 'updated_at': timestamp,
    }) %}
    {% set reviews = raw_table('shop', 'reviews', {
        'id': id, 'sku': text, 'stars': integer, 'created_at': timestamp,
    }) %}
    {% set page_views = raw_table('shop', 'page_views', {
        'id': id, 'session_id': id, 'path': text, 'utm_medium': text, 'created_at': timestamp,
    }) %}

    {% set first_signup = run_query('select min(created_at) from ' ~ customers)[0][0] %}
    {% set opening = first_signup or now - modules.datetime.timedelta(weeks=3) %}
    {% set opened_at = modules.datetime.datetime(opening.year, opening.month, opening.day) %}

    {% set skus = ['house-blend', 'house-blend', 'espresso', 'ethiopia', 'colombia', 'decaf'] %}
    {% set prices = [1400, 1400, 1500, 1900, 1700, 1450] %}
    {% set quantities = [1, 1, 1, 2, 2, 3] %}

    {% do raw_drop_column(customers) %}
    {% set referrer = raw_choice('id', 7, ['search', 'friend', 'podcast']) %}
    {% do raw_top_up(customers, opened_at, now, every=1200, values=[
        dbt.concat(["'customer'", dbt.cast('id', text), "'@example.com'"]),
        raw_choice('id', 11, ['US', 'US', 'US', 'CA', 'GB', 'DE']),
        'happened_at',
    ] + ([] if var('drop_column') else [referrer])) %}

    {#- Four orders to each sign-up, from a customer who has signed up by then. -#}
    {% do raw_top_up(orders, opened_at, now, every=300, values=[
        raw_random('id', 13, raw_divide('id + 3', 4)) ~ ' + 1',
        raw_choice('id', 17, skus),
        raw_choice('id', 19, quantities),
        raw_choice('id', 17, prices) ~ ' * ' ~ raw_choice('id', 19, quantities),
        'happened_at',
    ]) %}

    {#- Each order has two payment ids: an odd one for its charge, an even one for a rare refund. -#}
    {% set order_id = raw_divide('id + 1', 2) %}
    {% do raw_top_up(payments, opened_at, now, every=150, values=[
        order_id,
        "case when mod(id, 2) = 1 then 'charge' else 'refund' end",
        raw_choice(order_id, 23, ['card', 'card', 'card', 'wallet', 'gift_card']),
        raw_choice(order_id, 17, prices) ~ ' * ' ~ raw_choice(order_id, 19, quantities),
        'happened_at',
    ], where='mod(id, 2) = 1 or ' ~ raw_random('id', 29, 25) ~ ' = 0') %}

    {#- Every third customer subscribes on signing up. One in five of those cancels later. -#}
    {% do raw_top_up(subscriptions, opened_at, now, every=3600, values=[
        'id * 3 - 2',
        raw_choice('id', 31, ['taster', 'regular', 'regular', 'office']),
        "'active'",
        'happened_at',
        'happened_at',
    ]) %}
    {% set canceled_at = raw_add('day', raw_random('id', 37, 14) ~ ' + 1', 'created_at') %}
    {% set cancel %}
        update {{ subscriptions }}
        set status = 'canceled', updated_at = {{ canceled_at }}
        where status = 'active'
            and {{ raw_random('id', 41, 5) }} = 0
            and {{ canceled_at }} <= {{ raw_timestamp(now) }}
    {% endset %}
    {% do raw_write(cancel) %}

    {% do raw_top_up(reviews, opened_at, now, every=7200, values=[
        raw_choice('id', 43, skus),
        raw_choice('id', 47, [5, 5, 5, 5, 4, 4, 4, 3, 2, 1]),
        'happened_at',
    ]) %}

    {#- Each six views are split at a random point into two sessions, which walk down the funnel. -#}
    {% set block = raw_divide('id - 1', 6) %}
    {% set split = '(' ~ raw_random(block, 53, 5) ~ ' + 1)' %}
    {% set is_second = 'case when mod(id - 1, 6) >= ' ~ split ~ ' then 1 else 0 end' %}
    {% set session_id = block ~ ' * 2 + 1 + ' ~ is_second %}
    {% set path %}
        case mod(id - 1, 6) - {{ split }} * {{ is_second }}
            when 0 then '/'
            when 1 then '/coffees'
            when 2 then '/plans'
            when 3 then '/cart'
            else '/checkout'
        end
    {% endset %}
    {% set loaded_until = raw_last_id(page_views) if var('half_load') else 0 %}
    {% do raw_top_up(page_views, opened_at, now, every=30, values=[
        session_id,
        path,
        raw_choice(session_id, 59, ['search', 'search', 'social', 'email', none]),
        'happened_at',
    ]) %}
    {% do raw_half_load(page_views, now, loaded_until) %}
{% endmacro %}
