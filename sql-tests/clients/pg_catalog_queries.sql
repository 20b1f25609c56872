-- Queries of the catalogs. Skep must give PostgreSQL's labels, types and rows for each.

SELECT * FROM information_schema.tables WHERE table_schema = 'shop' AND table_type <> 'VIEW' ORDER BY 3;

SELECT * FROM information_schema.columns
WHERE table_schema = current_schema() AND table_name <> 'big_orders' ORDER BY table_name, ordinal_position;

SELECT * FROM information_schema.key_column_usage WHERE table_schema = 'shop' ORDER BY 3, ordinal_position;

SELECT tc.constraint_name, tc.constraint_type, used.table_name, used.column_name, r.unique_constraint_name
FROM information_schema.table_constraints tc
JOIN information_schema.constraint_column_usage used USING (constraint_schema, constraint_name)
LEFT JOIN information_schema.referential_constraints r ON r.constraint_name = tc.constraint_name
WHERE tc.table_schema = 'shop' ORDER BY 1, 4;

SELECT schemaname, tablename, tableowner, hasindexes FROM pg_tables WHERE schemaname = 'shop' ORDER BY 2;

SELECT * FROM pg_indexes WHERE schemaname = 'shop' ORDER BY indexname DESC;

SELECT conname, contype, conkey, confkey, pg_get_constraintdef(oid, true), confrelid::regclass::text
FROM pg_constraint WHERE connamespace = 'shop'::regnamespace ORDER BY conname;

SELECT oid, typname, typlen, typtype, typelem, typarray, typbyval, typstorage, format_type(oid, NULL)
FROM pg_catalog.pg_type
WHERE typname IN ('bool', 'int2', 'int4', 'int8', 'float4', 'float8', 'numeric', 'text', 'varchar', 'bpchar',
  'bytea', 'date', 'timestamp', 'timestamptz', 'json', '_int4', '_text', 'oid', 'interval')
ORDER BY oid;

-- Joins.
SELECT c.relname, a.attname, t.typname, d.description
FROM pg_type t, pg_namespace n, pg_attribute a, pg_class c
LEFT JOIN pg_description d ON d.objoid = c.oid AND d.objsubid = 0
WHERE a.attrelid = c.oid AND t.oid = a.atttypid AND n.oid = c.relnamespace AND n.nspname = 'shop' AND a.attnum > 0
ORDER BY 1, 2;

SELECT c.relname, k.conname FROM pg_constraint k RIGHT JOIN pg_class c ON k.conrelid = c.oid AND k.contype = 'f'
WHERE c.relnamespace = 'shop'::regnamespace AND c.relkind = 'r' ORDER BY k.conname NULLS FIRST, 1;

SELECT c.relname, i.relname FROM pg_class c
LEFT JOIN (pg_index x JOIN pg_class i ON i.oid = x.indexrelid AND NOT x.indisprimary) ON x.indrelid = c.oid
WHERE c.relnamespace = 'shop'::regnamespace AND c.relkind IN ('r', 'v') ORDER BY 1;

SELECT a.n, b.n, pg_typeof(a.n)::text FROM (VALUES (1), (2), (NULL)) a (n)
FULL JOIN (VALUES (2), (3), (NULL)) b (n) ON a.n = b.n ORDER BY 1, 2;

SELECT c.relname, l.attname FROM pg_class c LEFT JOIN LATERAL (
  SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 3 ORDER BY attnum DESC LIMIT 2
) l ON true WHERE c.relnamespace = 'shop'::regnamespace ORDER BY 1, 2;

-- Subqueries and WITH.
SELECT relname, (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
  EXISTS (SELECT 1 FROM pg_constraint WHERE conrelid = c.oid),
  ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)
FROM pg_class c WHERE relnamespace IN (SELECT oid FROM pg_namespace WHERE nspname = 'shop') ORDER BY 1;

SELECT n, n IN (1, NULL) a, n NOT IN (SELECT unnest(ARRAY[2, NULL])) b, n = ANY ('{}') c, n > ALL (ARRAY[1]) d,
  n <> ALL ('{2,3}'::int[]) e, (n, 1) IN ((1, 1), (3, 2)) AND n IS NOT NULL f, pg_is_in_recovery()
FROM unnest(ARRAY[1, 2, NULL]) n;

WITH RECURSIVE steps (n, path) AS (
  SELECT 1, current_schema()::text UNION ALL SELECT n + 1, path || '/' || n FROM steps WHERE n < 4
), named AS (SELECT nspname FROM pg_namespace WHERE nspname = 'shop')
SELECT * FROM steps, named ORDER BY n;

-- Sets, groups and windows.
SELECT attname FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0
EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = 'shop.big_orders'::regclass
UNION SELECT 'other' UNION ALL SELECT NULL ORDER BY 1 DESC LIMIT 3 OFFSET 1;

SELECT n FROM unnest('{1,1,1,2,3}'::int[]) n, pg_am WHERE amname = 'heap'
INTERSECT ALL SELECT * FROM unnest('{1,1,3,4}'::int[]) ORDER BY n;

SELECT upper(data_type), count(*), count(DISTINCT table_name), min(column_name::text), sum(ordinal_position),
  string_agg(column_name, ', ' ORDER BY column_name DESC, table_name), bool_or(is_nullable = 'NO'),
  array_agg(DISTINCT table_name::text) FILTER (WHERE table_name <> 'kinds')
FROM information_schema.columns WHERE table_schema = 'shop'
GROUP BY upper(data_type) HAVING count(*) > 1 ORDER BY count(*) DESC, 1;

SELECT count(*), max(relname::text), array_agg(oid) FROM pg_class WHERE relname = 'missing';

SELECT DISTINCT ON (attrelid::regclass::text) attrelid::regclass::text AS t, attname FROM pg_attribute
WHERE attrelid IN ('orders'::regclass, 'kinds'::regclass) ORDER BY attrelid::regclass::text, attnum DESC;

SELECT attname, row_number() OVER (PARTITION BY attlen ORDER BY attnum), rank() OVER (ORDER BY attlen),
  dense_rank() OVER (ORDER BY attlen DESC), count(*) OVER (ORDER BY attlen), max(attnum) OVER ()
FROM pg_attribute WHERE attrelid = 'kinds'::regclass AND attnum > 0 ORDER BY attnum;

-- Arrays, and functions that return sets.
SELECT indkey::text, indkey[0], array_lower(indkey, 1), array_upper(indkey, 1), unnest(indkey),
  generate_subscripts(indkey, 1), (information_schema._pg_expandarray(indkey)).n, 2 = ANY (indkey)
FROM pg_index WHERE indexrelid = 'customers_name'::regclass;

SELECT * FROM unnest(current_schemas(true), ARRAY['a']) WITH ORDINALITY AS t (name, letter),
  generate_series(5, 1, -3) g ORDER BY 3, 4;

SELECT ('{a,"b c",NULL,""}'::text[])[2:4], ARRAY[1] || 2, ARRAY[1, 2] @> ARRAY[2], array_position(ARRAY['x'], 'x'),
  array_to_string(ARRAY['a', NULL, 'b'], '-'), string_to_array('a,,b', ','), pg_client_encoding();

-- Text and numbers.
SELECT quote_ident('a b'), quote_literal('it''s'), format('%I.%s %L', 'T', 1, NULL), substr('héllo', 2, 3),
  left('hello', -1), right('hello', 2), split_part('a.b', '.', 2), concat_ws('-', 1, NULL, true),
  regexp_replace('a1b22', '([0-9]+)', '<\1>', 'g'), trim(trailing ';' from 'a;;') t, position('l' in 'hello') p,
  'abc' ~ '^a' a, 'ABC' !~* 'b' b, 'a_c' LIKE 'a\_c' c, 'ABC' ILIKE 'a%' d, 7 / 2 e, 7 % 4 f, 5 & 4 g,
  nullif(1, 1), coalesce(NULL, 'x'), greatest(1, NULL, 3), pg_size_pretty(123456789::bigint),
  CASE 2 WHEN 1 THEN 'one' WHEN 2 THEN 'two' END, json_build_object('a', 1, 'b', ARRAY['x'])::text;

SELECT obj_description('customers'::regclass), col_description('customers'::regclass, 2),
  to_regclass('missing')::text, has_table_privilege('orders', 'select, insert'),
  has_schema_privilege('shop', 'usage'), 'int'::regtype::text AS t, current_setting('server_encoding');
