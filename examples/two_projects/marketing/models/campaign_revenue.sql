select
    campaign,
    sum(amount) as revenue
from {{ source('core', 'orders') }}
group by campaign
