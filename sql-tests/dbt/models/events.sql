{{ config(materialized='view') }}
select id, customer, cast(amount as decimal(10, 2)) as amount, status, cast(day as date) as day
from {{ ref('order_events') }}
where day <= '{{ var("today") }}'
