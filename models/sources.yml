sources:
  - name: raw
    tables:
      - name: orders
        description: One file a day from the web shop, with one line for each order.
        path: data/orders/*.csv
      - name: products
        description: The catalogue.
        path: data/products.parquet
        columns:
          - {name: sku, data_tests: [unique, not_null]}
