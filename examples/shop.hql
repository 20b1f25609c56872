-- Loads raw orders, refines them into a partitioned Parquet table, and reports on them.
-- Run it with `skep example`, or in this folder with `skep sql -f shop.hql`.
CREATE DATABASE IF NOT EXISTS skep_example;
USE skep_example;
DROP TABLE IF EXISTS raw_orders;
DROP TABLE IF EXISTS orders;

CREATE TABLE raw_orders (id INT, ordered STRING, city STRING, items ARRAY<STRING>, amount STRING)
ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' COLLECTION ITEMS TERMINATED BY '|'
TBLPROPERTIES ('skip.header.line.count' = '1');

LOAD DATA LOCAL INPATH 'orders.csv' INTO TABLE raw_orders;

CREATE TABLE orders (id INT, city STRING, items ARRAY<STRING>, amount DECIMAL(8, 2))
PARTITIONED BY (day DATE) STORED AS PARQUET;

-- An amount that is not a number becomes NULL, as in Hive.
INSERT OVERWRITE TABLE orders PARTITION (day)
SELECT id, initcap(trim(city)), items, amount, to_date(ordered) FROM raw_orders;

SHOW PARTITIONS orders;

SELECT city, sum(amount) AS revenue, rank() OVER (ORDER BY sum(amount) DESC) AS place
FROM orders GROUP BY city ORDER BY place;

SELECT item, count(*) AS sold
FROM orders LATERAL VIEW explode(items) list AS item
WHERE day = '2024-02-29' GROUP BY item ORDER BY sold DESC, item;
