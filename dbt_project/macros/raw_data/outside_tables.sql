{# Tables that something outside dbt fills. They get starter rows once, and are then left alone. #}

{% macro create_ad_spend() %}
    {% set starter_rows %}
        (date '2025-01-06', 'search', 'brand_terms', 212, 95.40),
        (date '2025-01-07', 'search', 'brand_terms', 198, 89.10),
        (date '2025-01-06', 'social', 'morning_ritual', 340, 142.80),
        (date '2025-01-07', 'social', 'morning_ritual', 365, 149.65),
        (date '2025-01-07', 'email', 'home_barista_digest', 88, 60.00)
    {% endset %}
    {% do raw_table('partners', 'ad_spend', {
        'spend_date': 'date',
        'channel': dbt.type_string(),
        'campaign': dbt.type_string(),
        'clicks': dbt.type_int(),
        'spend': 'decimal(12, 2)',
    }, starter_rows) %}
{% endmacro %}


{% macro create_payouts() %}
    {% set starter_rows %}
        ('po_1001', date '2025-01-06', 8412.50, 252.38),
        ('po_1002', date '2025-01-09', 7968.00, 239.04),
        ('po_1003', date '2025-01-13', 9105.25, 273.16),
        ('po_1004', date '2025-02-03', 8733.75, 262.01)
    {% endset %}
    {% do raw_table('billing_provider', 'payouts', {
        'id': dbt.type_string(),
        'paid_on': 'date',
        'gross': 'decimal(12, 2)',
        'fees': 'decimal(12, 2)',
    }, starter_rows) %}
{% endmacro %}
