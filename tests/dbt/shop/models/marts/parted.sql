{{ config(materialized='external', location='files/parted', options={'partition_by': 'status', 'overwrite': true}) }}
select status, id from {{ ref('stg_orders') }}
