-- Queries in the style of production Hive scripts, over the TPC-H tables. Each runs on Hive and on DuckDB.

-- The latest shipment of each part, as a deduplication keeps it.
SELECT l_shipmode, count(*) AS parts, sum(l_quantity) AS quantity
FROM (
  SELECT l_shipmode, l_quantity,
    row_number() OVER (PARTITION BY l_partkey ORDER BY l_shipdate DESC, l_orderkey, l_linenumber) AS rn
  FROM lineitem) t
WHERE rn = 1 GROUP BY l_shipmode ORDER BY l_shipmode;

-- Daily active customers.
SELECT o_orderdate, count(DISTINCT o_custkey) AS customers, count(*) AS orders, sum(o_totalprice) AS total
FROM orders WHERE o_orderdate >= DATE '1997-01-01' GROUP BY o_orderdate ORDER BY o_orderdate;

-- A snapshot merged with its changes.
SELECT CASE WHEN a.k IS NULL THEN 'new' WHEN b.k IS NULL THEN 'kept' ELSE 'changed' END AS state,
  count(*) AS n, sum(coalesce(b.price, a.price)) AS total, max(coalesce(b.clerk, a.clerk)) AS clerk
FROM (SELECT o_orderkey AS k, o_totalprice AS price, o_clerk AS clerk FROM orders WHERE o_orderdate < DATE '1997-01-01') a
FULL JOIN (SELECT o_orderkey AS k, o_totalprice + 1 AS price, o_clerk AS clerk FROM orders WHERE o_orderdate >= DATE '1996-07-01') b
  ON a.k = b.k
GROUP BY CASE WHEN a.k IS NULL THEN 'new' WHEN b.k IS NULL THEN 'kept' ELSE 'changed' END ORDER BY state;

-- Subtotals by place and segment.
SELECT coalesce(r_name, 'all') AS region, coalesce(n_name, 'all') AS nation, coalesce(c_mktsegment, 'all') AS segment,
  count(*) AS orders, sum(o_totalprice) AS total
FROM orders JOIN customer ON o_custkey = c_custkey JOIN nation ON c_nationkey = n_nationkey JOIN region ON n_regionkey = r_regionkey
GROUP BY ROLLUP (r_name, n_name, c_mktsegment) ORDER BY region, nation, segment;

-- The word that follows another.
SELECT word, count(*) AS n
FROM (SELECT regexp_extract(ps_comment, 'pending ([a-z]+)', 1) AS word FROM partsupp) t
WHERE word <> '' GROUP BY word ORDER BY n DESC, word LIMIT 20;

-- Cleaned and masked text.
SELECT substr(c_phone, 1, 2) AS country, count(*) AS n, max(concat(substr(c_phone, 1, 6), '-***-', substr(c_phone, 12))) AS phone,
  sum(length(trim(regexp_replace(c_address, '^[^A-Za-z]+', '')))) AS letters, min(lower(c_name)) AS name
FROM customer GROUP BY substr(c_phone, 1, 2) ORDER BY country;

-- The months between one order and the next.
SELECT gap, count(*) AS n
FROM (
  SELECT lead(year(o_orderdate) * 12 + month(o_orderdate)) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey)
    - (year(o_orderdate) * 12 + month(o_orderdate)) AS gap
  FROM orders) t
WHERE gap IS NOT NULL GROUP BY gap ORDER BY gap;

-- The three best sellers of each brand.
SELECT p_brand, p_name, revenue, place
FROM (
  SELECT p_brand, p_name, revenue, rank() OVER (PARTITION BY p_brand ORDER BY revenue DESC) AS place
  FROM (
    SELECT p_brand, p_name, sum(l_extendedprice) AS revenue
    FROM lineitem JOIN part ON l_partkey = p_partkey WHERE l_shipdate >= DATE '1997-01-01' GROUP BY p_brand, p_name) a) b
WHERE place <= 3 ORDER BY p_brand, place, p_name;

-- A wide table of flags and sums for each customer.
SELECT c_mktsegment, count(*) AS customers, sum(coalesce(urgent, 0)) AS urgent, sum(if(spent IS NULL, 1, 0)) AS idle,
  max(last_day) AS last_day, round(avg(spent), 2) AS spent
FROM customer LEFT JOIN (
  SELECT o_custkey, sum(CASE WHEN o_orderpriority LIKE '1-%' THEN 1 ELSE 0 END) AS urgent,
    sum(o_totalprice) AS spent, max(o_orderdate) AS last_day
  FROM orders GROUP BY o_custkey) o ON c_custkey = o_custkey
GROUP BY c_mktsegment ORDER BY c_mktsegment;

-- Customers who came back the next year.
WITH active AS (SELECT DISTINCT o_custkey, year(o_orderdate) AS y FROM orders)
SELECT a.y, count(*) AS customers, count(b.o_custkey) AS retained
FROM active a LEFT JOIN active b ON a.o_custkey = b.o_custkey AND a.y + 1 = b.y GROUP BY a.y ORDER BY a.y;

-- Several distinct counts at once.
SELECT l_returnflag, l_linestatus, count(DISTINCT l_orderkey) AS orders, count(DISTINCT l_suppkey) AS suppliers, count(*) AS items
FROM lineitem WHERE l_shipdate BETWEEN DATE '1995-01-01' AND DATE '1995-12-31'
GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus;

-- A moving average and a running total of daily sales.
SELECT l_shipmode, max(week) AS best_week, max(so_far) AS total
FROM (
  SELECT l_shipmode, sum(sold) OVER (PARTITION BY l_shipmode ORDER BY l_shipdate ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) AS week,
    sum(sold) OVER (PARTITION BY l_shipmode ORDER BY l_shipdate) AS so_far
  FROM (SELECT l_shipmode, l_shipdate, sum(l_extendedprice) AS sold FROM lineitem GROUP BY l_shipmode, l_shipdate) a) b
GROUP BY l_shipmode ORDER BY l_shipmode;

-- Events of several kinds in one table.
SELECT kind, substr(day, 1, 7) AS month, count(*) AS n, sum(amount) AS amount
FROM (
  SELECT 'order' AS kind, cast(o_orderdate AS STRING) AS day, o_totalprice AS amount FROM orders
  UNION ALL
  SELECT 'return' AS kind, cast(l_receiptdate AS STRING) AS day, l_extendedprice AS amount FROM lineitem WHERE l_returnflag = 'R') t
GROUP BY kind, substr(day, 1, 7) ORDER BY kind, month;

-- A join on keys that are text.
SELECT substr(a.k, 1, 1) AS digit, count(*) AS n, sum(a.l_quantity * b.ps_supplycost) AS cost
FROM (SELECT concat_ws('_', cast(l_partkey AS STRING), cast(l_suppkey AS STRING)) AS k, l_quantity FROM lineitem WHERE l_shipmode = 'RAIL') a
JOIN (SELECT concat_ws('_', cast(ps_partkey AS STRING), cast(ps_suppkey AS STRING)) AS k, ps_supplycost FROM partsupp) b ON a.k = b.k
GROUP BY substr(a.k, 1, 1) ORDER BY digit;

-- Free text sorted into classes.
SELECT class, count(*) AS n, round(avg(length(o_comment)), 2) AS size
FROM (
  SELECT o_comment, CASE WHEN o_comment LIKE '%special%' THEN 'special' WHEN instr(o_comment, 'express') > 0 THEN 'express'
    WHEN upper(substr(o_comment, 1, 1)) IN ('A', 'E', 'I', 'O', 'U') THEN 'vowel' ELSE 'other' END AS class
  FROM orders) t
GROUP BY class ORDER BY class;

-- Distinct buyers at every level.
SELECT coalesce(o_orderstatus, 'all') AS status, coalesce(o_orderpriority, 'all') AS priority, count(DISTINCT o_custkey) AS customers
FROM orders WHERE o_orderdate >= DATE '1995-01-01' GROUP BY CUBE (o_orderstatus, o_orderpriority) ORDER BY status, priority;

-- Rows that another table lacks.
SELECT p_mfgr, count(*) AS n
FROM part LEFT JOIN (SELECT DISTINCT l_partkey FROM lineitem WHERE l_shipdate >= DATE '1998-01-01') l ON p_partkey = l_partkey
WHERE l_partkey IS NULL GROUP BY p_mfgr ORDER BY p_mfgr;

-- Each row beside its group's average.
SELECT ps_availqty % 10 AS digit, count(*) AS dearer
FROM (
  SELECT ps_availqty, ps_supplycost, sum(ps_supplycost) OVER (PARTITION BY ps_suppkey) AS total, count(*) OVER (PARTITION BY ps_suppkey) AS n
  FROM partsupp) t
WHERE ps_supplycost * n > total GROUP BY ps_availqty % 10 ORDER BY digit;

-- A check for repeated keys, by their hash.
SELECT count(*) AS repeated
FROM (
  SELECT md5(concat_ws('|', o_clerk, cast(o_orderdate AS STRING), o_orderpriority)) AS k FROM orders WHERE o_orderstatus = 'O'
  GROUP BY md5(concat_ws('|', o_clerk, cast(o_orderdate AS STRING), o_orderpriority)) HAVING count(*) > 1) t;

-- A fact table widened by its dimensions.
SELECT n_name, replace(p_container, ' ', '_') AS container, count(*) AS n,
  sum(round(l_extendedprice * (1 - l_discount), 2)) AS revenue, sum(if(l_receiptdate > l_commitdate, 1, 0)) AS late
FROM lineitem LEFT JOIN part ON l_partkey = p_partkey LEFT JOIN supplier ON l_suppkey = s_suppkey LEFT JOIN nation ON s_nationkey = n_nationkey
WHERE year(l_shipdate) = 1996 GROUP BY n_name, replace(p_container, ' ', '_') ORDER BY n_name, container;
