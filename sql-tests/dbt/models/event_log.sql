{{ config(materialized='incremental', incremental_strategy='append', on_schema_change='append_new_columns') }}
select id, status, day {% if is_incremental() %}, customer {% endif %}
from {{ ref('events') }}
where day = '{{ var("today") }}'
