select max(cents) from {{ ref('revenue') }}
