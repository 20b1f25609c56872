USE pipeline;

INSERT INTO customer_days
SELECT day, customer, sum(amount) FROM orders WHERE day = '${day}' GROUP BY day, customer;

INSERT INTO large_orders
SELECT day, id, amount FROM orders WHERE day = '${day}' AND amount >= 90;
