version: 2
sources:
  - name: files
    meta: {external_location: "files/{name}.csv"}
    tables:
      - name: visits
        columns:
          - {name: customer_id, tests: [not_null, unique]}
      - name: rates
        config: {external_location: "read_json('files/{identifier}.json')"}
      - name: never_read

exposures:
  - name: board
    type: dashboard
    owner: {name: Finance}
    depends_on: ["ref('revenue')"]
