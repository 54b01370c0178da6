shop:
  target: dev
  outputs:
    dev:
      path: dev.duckdb
      external_root: out/dev
      attach:
        - {alias: mart, path: out/dev/mart.duckdb}
    prod:
      path: prod.duckdb
      external_root: out/prod
      settings: {memory_limit: 4GB}
      attach:
        - {alias: mart, path: out/prod/mart.duckdb}
