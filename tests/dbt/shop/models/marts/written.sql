{{ config(materialized='external', location='files/written.parquet') }}
select id, amount from {{ ref('stg_orders') }}
