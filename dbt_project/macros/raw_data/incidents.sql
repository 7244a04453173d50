{# Faults in the raw data that fail no model and no test. Each is undone once its var is false. #}

{#
    half_load: every second page view of this load is held back, and arrives later. If the last load
    was under an hour ago, so is every second one of the last hour.
#}
{% macro raw_half_load(page_views, now, loaded_until) %}
    {% set held = page_views.incorporate(path={'identifier': 'page_views_held_back'}) %}
    {% if load_relation(held) is not none %}
        {#- If the newest row was held back, the top-up has made it again. -#}
        {% set missing = held ~ ' where id not in (select id from ' ~ page_views ~ ')' %}
        {% do raw_write(
            'insert into ' ~ page_views ~ ' select * from ' ~ missing, 'drop table ' ~ held
        ) %}
    {% endif %}
    {% if var('half_load') %}
        {% set an_hour_ago = raw_timestamp(now - modules.datetime.timedelta(hours=1)) %}
        {% set is_new = 'created_at > ' ~ an_hour_ago %}
        {% set is_new = is_new ~ ' or id > ' ~ loaded_until if loaded_until else is_new %}
        {% set late = page_views ~ ' where mod(id, 2) = 0 and (' ~ is_new ~ ')' %}
        {% do raw_write(
            'create table ' ~ held ~ ' as select * from ' ~ late, 'delete from ' ~ late
        ) %}
    {% endif %}
{% endmacro %}


{# drop_column: the customers lose `referrer`, their last column. #}
{% macro raw_drop_column(customers) %}
    {% set columns = adapter.get_columns_in_relation(customers) | map(attribute='name') %}
    {% set has_it = 'referrer' in columns | map('lower') | list %}
    {% if has_it and var('drop_column') %}
        {% do raw_write('alter table ' ~ customers ~ ' drop column referrer') %}
    {% elif not has_it and not var('drop_column') %}
        {% do raw_write('alter table ' ~ customers ~ ' add column referrer ' ~ dbt.type_string()) %}
    {% endif %}
{% endmacro %}
