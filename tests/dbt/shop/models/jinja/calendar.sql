with days as (
  select date '2023-12-20' + range::int * 3 as a, timestamp '2024-02-29 13:30:00' as b from range(50)
)
select a,
{% for part in ['hour', 'day', 'week', 'month', 'quarter', 'year'] %}
  {{ dbt.datediff('a', 'b', part) }} as {{ part }}s_to,
  {{ dbt.dateadd(part, -2, 'a') }} as two_{{ part }}s_ago,
  {{ dbt.date_trunc(part, 'a') }} as {{ part }}_start,
{% endfor %}
  {{ last_day('a', 'month') }} as month_end, {{ dbt.last_day('a', 'quarter') }} as quarter_end
from days
