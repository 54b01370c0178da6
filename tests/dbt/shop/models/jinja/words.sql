select
  {{ dbt.listagg('name', "'|'", 'order by id desc') }} as names,
  {{ dbt.listagg('zip', order_by_clause='order by id', limit_num=2) }} as zips,
  {{ dbt.bool_or('is_active') }} as any_active,
  min({{ dbt.hash(dbt.concat(['id', 'zip'])) }}) as hashed,
  min({{ dbt.split_part('name', "','", -1) }}) as last_part,
  max({{ dbt.right('zip', 2) }}) as ending,
  max({{ dbt.position("'0'", 'zip') }}) as zero_at,
  max({{ dbt.length(dbt.replace('name', "'n'", "''")) }}) as letters,
  max({{ dbt.safe_cast('name', dbt.type_int()) }}) as no_number,
  max({{ dbt.cast('id', dbt.type_numeric()) }}) as exact,
  max({{ dbt.cast('id', dbt.type_float()) }}) as inexact,
  max({{ dbt.cast_bool_to_text('is_active') }}) as truth,
  {{ dbt.string_literal(dbt.escape_single_quotes("it's")) }} as quoted,
  {{ dbt.array_concat(dbt.array_append(dbt.array_construct([1]), 2), dbt.array_construct([])) }} as items
from {{ ref('customers') }}
