-- A user's verifier is empty if they log in through a directory. Their groups there are JSON.
ALTER TABLE users DROP COLUMN admin;
ALTER TABLE users ADD COLUMN directory_groups TEXT NOT NULL DEFAULT '[]';

-- To find the tables that a path belongs to.
ALTER TABLE tables ADD COLUMN location TEXT;
UPDATE tables SET location = definition ->> 'location';
CREATE INDEX tables_by_location ON tables (location);
CREATE INDEX partitions_by_location ON partitions (location);
