with page_views as (
    select * from {{ ref('fct_page_views') }}
),

by_session as (
    select
        session_id,
        {% if var('break_demo') %}
            -- break_demo is on: direct visits get no channel.
            max(utm_medium) as channel,
        {% else %}
            coalesce(max(utm_medium), 'direct') as channel,
        {% endif %}
        min(viewed_at) as started_at,
        count(*) as page_view_count,
        max(case when site_area = 'checkout' then 1 else 0 end) = 1 as reached_checkout
    from page_views
    group by session_id
)

select * from by_session
