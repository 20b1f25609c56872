{{ config(materialized='table', file_format='parquet', grants={'select': ['reader']}) }}
select customer, count(*) as orders, sum(amount) as spent, {{ dbt.listagg('status', "'+'") }} as statuses
from {{ ref('latest') }}
group by customer
