version: 2
models:
  - name: stg_orders
    data_tests:
      - same_count: {arguments: {other: "ref('customers')"}}
    columns:
      - name: id
        tests: [unique, not_null]
      - name: status
        data_tests:
          - accepted_values:
              values: "{{ var('statuses') }}"
              config: {severity: warn, store_failures: true}
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: "ref('customers')", field: id}
              config: {error_if: ">5", warn_if: ">0", store_failures: true}
          - unique: {config: {error_if: ">3", warn_if: ">3", store_failures: true}}
      - name: amount
        data_tests:
          - tools.at_least: {floor: 2, where: "status != 'lost'"}
          - test_name: tools.at_least
            name: amounts_are_large
            floor: 8
            config: {severity: warn, limit: 2}
  - name: revenue
    description: "{{ doc('revenue') }}"
    columns:
      - {name: cents, description: One more than was paid.}
  - name: customers_checked
    config: {contract: {enforced: true}}
    constraints:
      - {type: check, expression: id > 0}
    columns:
      - {name: id, data_type: int, constraints: [{type: not_null}, {type: primary_key}]}
      - {name: name, data_type: string}
      - {name: credit, data_type: "numeric(8,2)"}
  - name: prices
    latest_version: 2
    columns: [{name: price, tests: [not_null]}]
    versions: [{v: 1}, {v: 2}]
  - name: gone_long_ago
    columns: [{name: id, tests: [unique]}]

unit_tests:
  - name: revenue_adds_up
    model: revenue
    given:
      - input: ref('paid')
        format: sql
        rows: select 1 as customer_id, 1.5 as amount union all select 1, 2
    expect:
      rows: [{cents: 350}]
  - name: first_build_takes_all
    model: appended_orders
    overrides: {macros: {is_incremental: false}}
    given:
      - {input: "ref('stg_orders')", format: csv, fixture: two_orders}
    expect:
      format: csv
      rows: |
        id,amount
        1,2.5
        2,
