-- The last commit that added or dropped one of the table's partitions.
ALTER TABLE tables ADD COLUMN partitions_changed BIGINT NOT NULL DEFAULT 0;
