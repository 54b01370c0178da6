{{ config(materialized='table') }}

select month, country, count(*) as orders, sum(amount) as revenue
from orders
where status <> 'returned'
group by all
