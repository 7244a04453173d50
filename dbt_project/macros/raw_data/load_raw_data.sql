{#
    Stands in for the shop's loaders: creates the raw tables that are missing, and tops up those of
    the `shop` source to the start of this invocation. The clock is dbt's own, in UTC, so the
    warehouse's session time zone plays no part.
#}
{% macro load_raw_data() %}
    {#- dbt also renders hooks for parse, compile and docs, which must not write. -#}
    {% if execute and flags.WHICH in ['build', 'run', 'seed', 'snapshot', 'test', 'freshness'] %}
        {% do raw_lock('pg_advisory_lock') %}
        {% do load_shop(run_started_at.replace(tzinfo=none)) %}
        {% do create_ad_spend() %}
        {% do create_payouts() %}
        {% do raw_lock('pg_advisory_unlock') %}
    {% endif %}
    {{ return('') }}
{% endmacro %}


{# Overlapping runs on Postgres take turns. DuckDB admits one process at a time by itself. #}
{% macro raw_lock(function) %}
    {% if target.type == 'postgres' %}
        {% do raw_write('select ' ~ function ~ "(hashtext('demo_shop.load_raw_data'))") %}
    {% endif %}
{% endmacro %}


{# Runs the statements in one transaction, on the adapters where dbt uses transactions. #}
{% macro raw_write() %}
    {% for sql in varargs %}
        {% call statement('raw_write', auto_begin=true) %}{{ sql }}{% endcall %}
    {% endfor %}
    {% do adapter.commit() %}
{% endmacro %}


{#
    Returns the relation of a source table. If the table is missing, creates it with `columns`
    (name: type), and fills it from `starter_rows`, a SQL values list.
#}
{% macro raw_table(source_name, table_name, columns, starter_rows=none) %}
    {% set node = graph.sources[['source', project_name, source_name, table_name] | join('.')] %}
    {% set relation = api.Relation.create(node.database, node.schema, node.identifier) %}

    {% if load_relation(relation) is none %}
        {% set create %}
            create table if not exists {{ relation }} (
                {% for name, type in columns.items() -%}
                    {{ name }} {{ type }}{{ ', ' if not loop.last }}
                {%- endfor %}
            )
        {% endset %}
        {% do adapter.create_schema(relation) %}
        {% if starter_rows %}
            {% do raw_write(create, 'insert into ' ~ relation ~ ' values ' ~ starter_rows) %}
        {% else %}
            {% do raw_write(create) %}
        {% endif %}
    {% endif %}

    {{ return(relation) }}
{% endmacro %}
