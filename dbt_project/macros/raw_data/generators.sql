{#
    Appends the rows that are due by `now`. Row `id` happens `(id - 1) * every` seconds after
    `opened_at`, and all its values follow from `id`, so the data does not depend on how often dbt
    runs. `values` are SQL expressions over `id` and `happened_at`, for the columns after `id`.
#}
{% macro raw_top_up(relation, opened_at, now, every, values, where='true') %}
    {% set last_id = raw_last_id(relation) %}
    {% set due_id = ((now - opened_at).total_seconds() // every) | int + 1 %}

    {% if due_id > last_id %}
        {% set insert %}
            insert into {{ relation }}
            with series as ({{ dbt.generate_series(due_id - last_id + 1) }}),

            ids as (
                select cast(generated_number as {{ dbt.type_bigint() }}) + {{ last_id }} as id
                from series
            ),

            ticks as (
                select
                    id,
                    {{ raw_add('second', '(id - 1) * ' ~ every, raw_timestamp(opened_at)) }}
                        as happened_at
                from ids
                where id <= {{ due_id }}
            )

            select id, {{ values | join(', ') }}
            from ticks
            where {{ where }}
        {% endset %}
        {% do raw_write(insert) %}
    {% endif %}
{% endmacro %}


{% macro raw_last_id(relation) %}
    {{ return(run_query('select coalesce(max(id), 0) from ' ~ relation)[0][0] | int) }}
{% endmacro %}


{% macro raw_timestamp(moment) -%}
    cast('{{ moment.strftime("%Y-%m-%d %H:%M:%S") }}' as {{ dbt.type_timestamp() }})
{%- endmacro %}


{# The cast is for BigQuery, where dbt.dateadd returns a datetime. #}
{% macro raw_add(unit, amount, moment) -%}
    cast({{ dbt.dateadd(unit, '(' ~ amount ~ ')', moment) }} as {{ dbt.type_timestamp() }})
{%- endmacro %}


{# Integer division: `/` truncates on Postgres only. #}
{% macro raw_divide(dividend, divisor) -%}
    cast(floor(({{ dividend }}) / {{ divisor }}.0) as {{ dbt.type_bigint() }})
{%- endmacro %}


{# A number from 0 to `size - 1` that looks random and follows from `seed` and `salt`. #}
{% macro raw_random(seed, salt, size) -%}
    {%- set mixed = 'mod((' ~ seed ~ ') * ' ~ (7919 * salt) ~ ' + 104729, 1000003)' -%}
    mod(mod({{ mixed }} * {{ mixed }}, 1000003), {{ size }})
{%- endmacro %}


{# One of `options`, text or numbers; repeat an option to weight it. none gives null. #}
{% macro raw_choice(seed, salt, options) -%}
    case {{ raw_random(seed, salt, options | length) }}
        {%- for option in options %}
            {%- if option is not none %}
        when {{ loop.index0 }} then {{ dbt.string_literal(option) if option is string else option }}
            {%- endif %}
        {%- endfor %}
    end
{%- endmacro %}
