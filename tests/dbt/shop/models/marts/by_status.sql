select
{% for status in distinct_values(ref('stg_orders'), 'status') %}
  count(*) filter (status = '{{ status }}') as {{ adapter.quote(status) }},
{% endfor %}
  twice(count(*)) as doubled
from {{ ref('stg_orders') }}
