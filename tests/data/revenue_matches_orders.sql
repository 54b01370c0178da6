select reported, ordered
from (select sum(revenue) as reported from {{ ref('monthly_revenue') }}),
    (select sum(amount) as ordered from {{ ref('orders') }} where status <> 'returned')
where reported is distinct from ordered
