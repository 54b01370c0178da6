{{ config(materialized='incremental', unique_key='id', on_schema_change='append_new_columns') }}
{% set last = run_query('select max(id) from ' ~ this)[0][0] if execute and is_incremental() else 0 %}
select id {{ ', status' if last }} from {{ ref('stg_orders') }} where id > {{ last }}
