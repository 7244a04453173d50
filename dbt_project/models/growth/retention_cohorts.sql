with subscriptions as (
    select
        status,
        cast(started_at as date) as cohort_date
    from {{ ref('dim_subscriptions') }}
),

by_cohort as (
    select
        cohort_date,
        count(*) as started_count,
        sum(case when status = 'active' then 1 else 0 end) as retained_count,
        round(avg(case when status = 'active' then 100.0 else 0.0 end), 1) as retained_percent
    from subscriptions
    group by cohort_date
)

select * from by_cohort
