{% set customers = ref('customers') %}
{% call statement('first', fetch_result=true) %} select * from {{ customers }} order by id {% endcall %}
{% set facts = [] %}
{% if execute %}
  {% set result = load_result('first') %}
  {% set found = adapter.get_relation(customers.database, customers.schema, customers.identifier) %}
  {% for column in adapter.get_columns_in_relation(customers) %}
    {% do facts.append([column.name, column.data_type, column.is_string(), column.is_number()] | join(' ')) %}
  {% endfor %}
  {% do facts.extend([
    result['data'][1][1], result.table.rows[0]['credit'], result.table.column_names | join('+'),
    found.type, found.is_table, adapter.get_relation(target.database, 'main', 'absent'),
    graph.nodes['model.shop.revenue'].alias, graph.nodes['model.shop.revenue'].config.meta.owner,
    graph.nodes['model.shop.revenue'].depends_on.nodes | join, graph.sources | sort | join(' '),
    model.unique_id, model.config.materialized, config.get('tags') | join, flags.WHICH,
  ]) %}
{% endif %}
{% do facts.extend([
  customers, this, this.include(database=false), customers.incorporate(path={'identifier': 'x'}),
  api.Relation.create(schema='a', identifier='b'), target.name, target.type, project_name,
  modules.re.sub('[aeiou]', '_', 'duckflow'), modules.datetime.date(2026, 1, 31).isoformat(),
  modules.itertools.product([1, 2], 'ab') | list | length, modules.pytz.timezone('Europe/Berlin').zone,
  tojson(fromjson('{"a": [1]}')), fromyaml('a: 1').a, toyaml({'a': 1}) | trim, local_md5('x'),
  zip([1], [2]) | list | length, set([1, 1]) | length, '1' | as_number, undefined_name,
  var('absent', 'default'), env_var('SHOP_ABSENT', 'unset'), render('{{ 1 + 1 }}'),
]) %}
select * from (values
{% for fact in facts %} ({{ loop.index }}, '{{ fact }}'), {% endfor %}
) as facts(number, fact)
