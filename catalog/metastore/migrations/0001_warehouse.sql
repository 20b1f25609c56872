-- Text keys are compared byte by byte: ranges over them select a subtree or a prefix.

CREATE TABLE databases (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE tables (
    id BIGINT PRIMARY KEY,
    database_name TEXT NOT NULL REFERENCES databases (name),
    name TEXT NOT NULL,
    definition TEXT NOT NULL,
    UNIQUE (database_name, name)
);

-- The format and columns of partitions, kept once for all that share them.
CREATE TABLE layouts (
    table_id BIGINT NOT NULL REFERENCES tables (id) ON DELETE CASCADE,
    id BIGINT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (table_id, id)
);

CREATE TABLE partitions (
    table_id BIGINT NOT NULL REFERENCES tables (id) ON DELETE CASCADE,
    -- Each value in JSON, followed by a comma.
    partition_key TEXT NOT NULL,
    location TEXT NOT NULL,
    layout_id BIGINT NOT NULL,
    created BIGINT NOT NULL,
    PRIMARY KEY (table_id, partition_key)
);

CREATE TABLE users (
    name TEXT PRIMARY KEY,
    verifier TEXT NOT NULL,
    admin BOOLEAN NOT NULL
);

CREATE TABLE records (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
);

-- The file system's namespace. A directory has no file_id.
CREATE TABLE entries (
    path TEXT PRIMARY KEY,
    parent TEXT NOT NULL,
    owner TEXT NOT NULL,
    modified BIGINT NOT NULL,
    -- The commit that put the entry here or, for a directory, last changed what it holds.
    generation BIGINT NOT NULL,
    file_id TEXT,
    size BIGINT NOT NULL,
    block_size BIGINT NOT NULL
);
CREATE INDEX entries_by_parent ON entries (parent);
CREATE UNIQUE INDEX entries_by_file ON entries (file_id) WHERE file_id IS NOT NULL;

-- Files that left the namespace, and whose blocks wait for their last reader.
CREATE TABLE dropped_files (
    file_id TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    block_size BIGINT NOT NULL,
    generation BIGINT NOT NULL
);

-- The last commit that changed each directory outside the warehouse.
CREATE TABLE outside_changes (
    path TEXT PRIMARY KEY,
    generation BIGINT NOT NULL
);
