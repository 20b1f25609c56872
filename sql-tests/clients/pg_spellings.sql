-- What BI tools write for PostgreSQL. Skep must give its rows for each.

SELECT date_trunc('year', placed), date_trunc('quarter', placed), DATE_TRUNC('MONTH', placed),
  date_trunc('week', placed), date_trunc('day', placed), date_trunc('hour', placed),
  date_trunc('minute', placed), date_trunc('second', placed) FROM orders ORDER BY id;

SELECT extract(year FROM placed), extract(quarter FROM placed), extract(week FROM placed),
  extract(dow FROM placed), extract(isodow FROM placed), extract(doy FROM placed), extract(isoyear FROM placed),
  extract(decade FROM placed), extract(century FROM placed), extract(microseconds FROM placed),
  date_part('epoch', placed), date_part('second', placed), date_part('hour', placed),
  date_part('epoch', placed - TIMESTAMP '2020-01-01 00:00:00') FROM orders ORDER BY id;

SELECT to_char(placed, 'YYYY-MM-DD"T"HH24:MI:SS.MS'), to_char(placed, 'FMDay, FMDD FMMonth YYYY'),
  to_char(placed, 'Mon dd, yy HH12 AM'), to_char(placed, 'IYYY-IW-ID "Q"Q (DDD) US'),
  to_char(placed::date, 'Month|DY') FROM orders ORDER BY id;

SELECT id FROM orders
WHERE placed >= TO_TIMESTAMP('2023-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
  AND placed < TO_DATE('2024-03-01', 'YYYY-MM-DD') ORDER BY 1;

SELECT DATE_TRUNC('hour', placed) + INTERVAL '5 minutes' * FLOOR(EXTRACT(MINUTE FROM placed) / 5),
  DATE_TRUNC('week', placed + '1 day'::interval) - '1 day'::interval, placed + (-1) * INTERVAL '1 DAY',
  placed + 2 * INTERVAL '1 year 2 mons', placed + 1.5 * INTERVAL '1 day 02:30:15.5', placed - INTERVAL '90 min',
  placed + CAST('3 days 0.000001 seconds ago' AS interval) FROM orders ORDER BY id;

SELECT instant, instant AT TIME ZONE 'Asia/Tokyo', instant AT TIME ZONE 'UTC+3', timezone('utc', instant),
  TIMESTAMP '2024-01-01 12:00:00' AT TIME ZONE 'America/New_York', date_trunc('day', instant),
  date_part('epoch', instant), to_timestamp(n * 1000000.25), now() > instant,
  TIMESTAMP WITH TIME ZONE '2024-01-01 00:00:00+01:00', TIMESTAMP WITHOUT TIME ZONE '2024-01-01 00:00:00'
FROM kinds ORDER BY n;

SELECT CAST(total AS float) / 3, CAST(total AS decimal), total::numeric(5, 1), id::int4, id::text,
  CAST(id AS character varying), CAST(id AS double precision), 'f'::boolean, 'yes'::bool, '\x4142'::bytea,
  '2024-01-02T03:04:05'::timestamp(6) FROM orders ORDER BY orders.id;

SELECT name ILIKE 'a%', name NOT ILIKE '%B', name ~ '^B', name ~* '^b', name !~* 'N$', left(name, 2),
  left(name, -1), right(name, 1), right(name, -1), right(name, 0), split_part(name, 'n', 1),
  split_part(name, 'o', -1), split_part(name, 'x', 2), strpos(name, 'n'), btrim(name, 'Ab'),
  starts_with(name, 'An'), position('o' IN name), name || '!' FROM customers ORDER BY name COLLATE "C";

SELECT customer, count(*) FILTER (WHERE total > 10), sum(total) FILTER (WHERE id > 1), bool_and(total > 10),
  bool_or(total > 100), string_agg(DISTINCT customer::text, ', ')
FROM "shop"."shop"."orders" GROUP BY 1 ORDER BY 1;

SELECT id = ANY (ARRAY[1, 3]), id <> ALL ('{2,4}'), id = ANY ('{1,NULL}'::int8[]), id = ANY ('{}')
FROM orders ORDER BY id LIMIT ALL;
