{{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by='day') }}
select count(*) as changes, max({{ dbt.datediff("date '2023-12-31'", 'day', 'day') }}) as day_number, day
from {{ ref('events') }}
where day = '{{ var("today") }}'
group by day
