select
    order_id,
    (ordered_at at time zone 'Europe/Berlin')::date as day,
    country,
    postcode,
    sku,
    quantity,
    quantity * unit_price as amount,
    status
from {{ source('raw', 'orders') }}
