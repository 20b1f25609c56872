select * from (select sum(amount) as total from {{ ref('orders') }}) o
cross join (select sum(spent) as spent from {{ ref('customers') }}) c
where total <> spent
