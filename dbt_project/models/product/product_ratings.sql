with reviews as (
    select * from {{ ref('stg_reviews') }}
),

by_product as (
    select
        sku,
        count(*) as review_count,
        round(avg(stars), 2) as average_stars,
        sum(case when stars <= 2 then 1 else 0 end) as poor_review_count
    from reviews
    group by sku
)

select * from by_product
