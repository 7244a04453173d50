select
    order_id,
    campaign,
    cast(amount as integer) as amount
from (
    values (1, 'spring', '40'), (2, 'spring', '25'), (3, 'summer', '{{ env_var("LAST_AMOUNT", "60") }}')
) as placed (order_id, campaign, amount)
