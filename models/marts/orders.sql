{{ config(materialized='table') }}

select o.*, p.category, strftime(o.day, '%Y-%m') as month
from {{ ref('stg_orders') }} as o
left join {{ source('raw', 'products') }} as p using (sku)
