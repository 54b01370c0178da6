snapshots:
  - name: orders_by_check
    relation: ref('stg_orders')
    config:
      schema: history
      unique_key: id
      strategy: check
      check_cols: [status]
      updated_at: changed_at
      dbt_valid_to_current: "'9999-12-31'::timestamp"
      snapshot_meta_column_names: {dbt_valid_to: ends}
