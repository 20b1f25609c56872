-- Run once.
CREATE DATABASE pipeline;
USE pipeline;

CREATE TABLE orders (id INT, customer INT, product STRING, amount DECIMAL(8, 2))
PARTITIONED BY (day STRING);

CREATE TABLE product_sales (placed STRING, product STRING, orders BIGINT, amount DECIMAL(12, 2))
PARTITIONED BY (day STRING)
ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';

CREATE TABLE customer_days (day STRING, customer INT, amount DECIMAL(12, 2)) STORED AS PARQUET;
CREATE TABLE large_orders (day STRING, id INT, amount DECIMAL(12, 2)) STORED AS PARQUET;
