{{ config(materialized='ephemeral') }}
select * from {{ var('orders_table') }} where status = 'paid'
