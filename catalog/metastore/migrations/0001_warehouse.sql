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

-- The file system's namespace. Paths in snapshots are kept with an @ in front.
CREATE TABLE entries (
    path TEXT PRIMARY KEY,
    parent TEXT NOT NULL,
    -- The commit that put the entry here or last changed what it holds.
    generation BIGINT NOT NULL,
    owner TEXT NOT NULL,
    group_name TEXT NOT NULL,
    mode BIGINT NOT NULL,
    modified BIGINT NOT NULL,
    accessed BIGINT NOT NULL,
    -- The segments that hold a file's bytes. A directory has NULL.
    spans TEXT,
    size BIGINT NOT NULL,
    block_size BIGINT NOT NULL,
    replication BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX entries_by_parent ON entries (parent);

-- A directory's limits, and what it holds now.
CREATE TABLE quotas (
    path TEXT PRIMARY KEY,
    names BIGINT,
    space BIGINT,
    used_names BIGINT NOT NULL,
    used_space BIGINT NOT NULL
) WITHOUT ROWID;

-- Runs of blocks, each written once. Files and snapshots share them.
CREATE TABLE segments (
    id TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    block_size BIGINT NOT NULL,
    replication BIGINT NOT NULL,
    holders BIGINT NOT NULL,
    created BIGINT NOT NULL,
    -- The commit that took away the last holder. The blocks then wait for their last reader.
    released BIGINT
) WITHOUT ROWID;
CREATE INDEX released_segments ON segments (released) WHERE released IS NOT NULL;

-- The last commit that changed each directory outside the warehouse.
CREATE TABLE outside_changes (
    path TEXT PRIMARY KEY,
    generation BIGINT NOT NULL
);
