{{ config(materialized='table', file_format='parquet', post_hook='grant select on table {{ this }} to user reader') }}
select customer, count(*) as orders, sum(amount) as spent, {{ dbt.listagg('status', "'+'") }} as statuses
from {{ ref('latest') }}
group by customer
