packages:
  - local: vendor/tools
