{{ config(materialized='ephemeral') }}
select id, customer, amount, status, day
from (select *, row_number() over (partition by id order by day desc) as age from {{ ref('events') }}) aged
where age = 1
