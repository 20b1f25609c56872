{# dbt-hive's own snapshots run on Spark's Delta tables alone, so these restore dbt's. #}

{% materialization snapshot, adapter='hive' %}
  {{ return(dbt.materialization_snapshot_default()) }}
{% endmaterialization %}

{% macro hive__snapshot_merge_sql(target, source, insert_cols) %}
  {{ dbt.default__snapshot_merge_sql(target, source, insert_cols) }}
{% endmacro %}

{% macro hive__get_or_create_relation(database, schema, identifier, type) %}
  {{ return(dbt.default__get_or_create_relation(none, schema, identifier, type)) }}
{% endmacro %}

{% macro build_snapshot_staging_table(strategy, sql, target_relation) %}
  {{ return(hive_build_snapshot_staging_table(strategy, sql, target_relation)) }}
{% endmacro %}

{# Hive labels columns `table.column`. Left so, every row would seem changed in each snapshot. #}
{% macro hive__get_columns_in_query(select_sql) %}
  {% set names = [] %}
  {% for label in dbt.default__get_columns_in_query(select_sql) %}
    {% do names.append(label.split('.')[-1]) %}
  {% endfor %}
  {{ return(names) }}
{% endmacro %}
