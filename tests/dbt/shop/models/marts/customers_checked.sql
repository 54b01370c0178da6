select name, id, credit from {{ ref('customers') }}
