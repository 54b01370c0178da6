models:
  - name: orders
    description: Every order, with its product's category.
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
      - name: sku
        data_tests:
          - relationships: {to: "source('raw', 'products')", field: sku}
      - name: status
        data_tests:
          - accepted_values: {values: [placed, shipped, returned]}
      - name: postcode
        data_tests:
          - not_null: {severity: warn, where: "status = 'shipped'"}
    exports:
      - {path: orders, format: parquet, partition_by: [month]}

  - name: monthly_revenue
    description: Revenue by month and country, for the finance dashboard.
    exports:
      - {table: mart.monthly_revenue, mode: merge, key: [month, country]}
