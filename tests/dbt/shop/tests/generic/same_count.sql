{% test same_count(model, other) %}
  {{ config(severity='warn', fail_calc='max(gap)') }}
  select abs((select count(*) from {{ model }}) - (select count(*) from {{ other }})) as gap
{% endtest %}
