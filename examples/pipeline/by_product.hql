USE pipeline;

INSERT INTO product_sales PARTITION (day = '${day}')
SELECT day, product, count(*), sum(amount) FROM orders WHERE day = '${day}' GROUP BY day, product;
