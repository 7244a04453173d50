select campaign
from {{ ref('campaign_revenue') }}
order by revenue desc
limit 1
