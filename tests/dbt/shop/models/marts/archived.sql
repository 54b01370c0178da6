{{ config(database='archive') }}
select id, status from {{ ref('stg_orders') }}
