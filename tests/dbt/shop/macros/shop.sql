{% macro duckdb__cents(amount) %}({{ amount }} * 100)::bigint{% endmacro %}

{% macro generate_schema_name(custom_schema_name, node) -%}
  {{ custom_schema_name if node.resource_type == 'seed' else dbt.generate_schema_name(custom_schema_name, node) }}
{%- endmacro %}

{% macro distinct_values(relation, column) %}
  {% set found = run_query('select distinct ' ~ column ~ ' from ' ~ relation ~ ' order by 1') %}
  {{ return(found.columns[0].values() if execute else []) }}
{% endmacro %}
