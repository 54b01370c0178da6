shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: "{{ env_var('SHOP_DATABASE', 'shop.duckdb') }}"
      threads: "{{ env_var('SHOP_THREADS', '1') | as_number }}"
      settings: {default_null_order: nulls_first}
      attach: [{path: archive.duckdb}]
