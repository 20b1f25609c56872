//! Every setting that has an effect, or whose effect Skep lacks and so refuses.

/// The values that a setting takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Values {
    Flag,
    Count,
    /// A number of seconds, or a number and a unit.
    Duration,
    Zone,
    Text,
    /// In any case.
    OneOf(&'static [&'static str]),
    /// Any value but the default would change results in a way that Skep does not have.
    Fixed,
}

#[derive(Debug)]
pub(crate) struct Setting {
    pub key: &'static str,
    pub values: Values,
    /// Empty if there is none, or if it follows `skep.hive.version`.
    pub default: &'static str,
    pub description: &'static str,
}

pub(crate) const HIVE_VERSION: &str = "skep.hive.version";
pub(crate) const QUOTING: &str = "skep.quoting";
pub(crate) const TAG: &str = "hive.query.tag";
pub(crate) const TIME_ZONE: &str = "hive.local.time.zone";

macro_rules! settings {
    ($($key:expr, $values:expr, $default:literal, $description:literal;)+) => {{
        use Values::*;
        &[$(Setting { key: $key, values: $values, default: $default, description: $description }),+]
    }};
}

pub(crate) const SETTINGS: &[Setting] = settings! {
    HIVE_VERSION, OneOf(&["2", "3", "4"]), "4", "Which Hive's answers to give where versions differ";
    QUOTING, OneOf(&["hive", "standard"]), "hive", "Whether double quotes make a string or a name; `standard` on the PostgreSQL port";
    TIME_ZONE, Zone, "LOCAL", "The session's time zone; `LOCAL` is the machine's";
    "hive.variable.substitute", Flag, "true", "Whether `${...}` is replaced in statements";
    "hive.variable.substitute.depth", Count, "40", "How deeply variables may refer to variables";
    "hive.query.timeout.seconds", Duration, "0s", "Cancels a statement that runs for longer; 0 is no limit";
    TAG, Text, "", "A name for the session's statements, which KILL QUERY takes in place of an id";
    "tez.queue.name", Text, "", "The queue that statements run in";
    "mapreduce.job.queuename", Text, "", "The queue, if `tez.queue.name` is not set";
    "mapred.job.queue.name", Text, "", "The queue, if neither of those is set";
    "skep.cache", Flag, "true", "Scans use the cache of decoded columns";
    "skep.optimize.join.order", Flag, "true", "Joins run in the order estimated to be cheapest, not as written";
    "skep.optimize.join.filters", Flag, "true", "Scans drop the rows that a join above them would drop";
    "skep.optimize.derived.filters", Flag, "true", "Filters that follow from others, or from a join's keys, are applied too";
    "skep.optimize.shared.subqueries", Flag, "true", "A WITH query that aggregates runs once, however often it is read";
    "skep.optimize.window.top", Flag, "true", "Rows that cannot have a wanted rank are dropped before a window sorts them";
    "skep.optimize.known.totals", Flag, "true", "`count`, `min` and `max` of whole ORC or Parquet files come from their footers";
    "skep.optimize.early.values", Flag, "true", "What depends on a small table alone is computed before that is joined";
    "skep.optimize.early.aggregates", Flag, "true", "A large table is aggregated before it is joined, if that leaves far fewer rows";
    "skep.optimize.cascaded.sets", Flag, "true", "A grouping set is made from the groups of a larger one";
    "skep.plan.cluster", Flag, "false", "A plan takes the form that it has on a cluster, and is encoded and decoded before it runs";

    "hive.default.nulls.last", Flag, "", "NULLs sort last in ascending order";
    "hive.strict.timestamp.conversion", Flag, "", "Refuses casts between numbers and dates or timestamps";
    "hive.int.timestamp.conversion.in.seconds", Flag, "false", "An integer cast to a timestamp counts seconds";
    "hive.datetime.formatter", OneOf(&["DATETIME", "SIMPLE"]), "", "Which of Java's date pattern languages functions use";
    "hive.datetime.formatter.resolver.style", OneOf(&["SMART", "STRICT", "LENIENT"]), "SMART", "How the `DATETIME` patterns treat a field that is out of range";
    "hive.masking.algo", OneOf(&["sha256", "sha512"]), "sha256", "The hash of `mask_hash`";
    "hive.compat", OneOf(&["0.12", "0.13", "latest"]), "0.12", "With `latest`, dividing integers gives a decimal";
    "hive.groupby.position.alias", Flag, "false", "A number in GROUP BY is a column's position";
    "hive.orderby.position.alias", Flag, "true", "A number in ORDER BY is a column's position";
    "hive.groupby.orderby.position.alias", Flag, "false", "Turns on both of those";
    "hive.support.quoted.identifiers", OneOf(&["column", "none", "standard"]), "column", "With `none`, a name in backticks is a regular expression; with `standard`, double quotes make a name";
    "hive.autogen.columnalias.prefix.label", Text, "_c", "Starts the name of a column that has no alias";
    "hive.mapred.mode", Text, "", "`strict` turns the next five checks on, and any other value turns them off, whatever they are set to";
    "hive.strict.checks.orderby.no.limit", Flag, "false", "Refuses ORDER BY without LIMIT";
    "hive.strict.checks.offset.no.orderby", Flag, "false", "Refuses OFFSET without ORDER BY";
    "hive.strict.checks.no.partition.filter", Flag, "false", "Refuses to read a partitioned table without a filter on its partitions";
    "hive.strict.checks.cartesian.product", Flag, "false", "Refuses a join with no equality between its sides";
    "hive.strict.checks.type.safety", Flag, "false", "Refuses to compare BIGINT or DECIMAL with text, or BIGINT with DOUBLE";
    "hive.resultset.use.unique.column.names", Flag, "true", "HiveServer2 puts a table's alias before a column's name";
    "hive.cli.print.header", Flag, "false", "`skep sql` prints column names";
    "hive.cli.errors.ignore", Flag, "false", "`skep sql` goes on after a statement fails";

    "hive.exec.dynamic.partition", Flag, "true", "Allows dynamic partitions";
    "hive.exec.dynamic.partition.mode", Text, "nonstrict", "With `strict`, an insert needs one static partition value";
    "hive.exec.max.dynamic.partitions", Count, "1000", "The most partitions that one insert may write";
    "hive.exec.max.created.files", Count, "100000", "The most files that one insert may write";
    "hive.exec.default.partition.name", Text, "__HIVE_DEFAULT_PARTITION__", "The folder name for a NULL or empty partition value";
    "hive.error.on.empty.partition", Flag, "false", "An insert with dynamic partitions fails if it has no rows";
    "hive.insert.into.external.tables", Flag, "true", "Allows INSERT INTO an external table";
    "hive.typecheck.on.insert", Flag, "true", "A static partition value must be of its column's type, and is spelled as that prints it";
    "hive.stats.autogather", Flag, "true", "An insert keeps `numRows` up to date";
    "hive.output.file.extension", Text, "", "What the names of written files end with, in place of their codec's extension";
    "mapreduce.job.reduces", Text, "-1", "With 1, an insert writes one file for each partition; `mapred.reduce.tasks` is its old name";
    "hive.fileformat.check", Flag, "true", "LOAD DATA refuses files of another format";
    "hive.strict.checks.bucketing", Flag, "true", "LOAD DATA sorts rows into buckets, unless the files have buckets' names";

    "hive.exec.compress.output", Flag, "false", "Compresses text, sequence, RC and Avro files";
    "mapreduce.output.fileoutputformat.compress.codec", Text, "", "The codec's class for that; `mapred.output.compression.codec` is its old name";
    "hive.exec.orc.default.compress", Text, "", "The compression of ORC files, where `orc.compress` is not set";
    "hive.lazysimple.extended_boolean_literal", Flag, "false", "Text tables read `T`, `F`, `1` and `0` as booleans";
    "hive.lazysimple.decode_binary_as_base64", Flag, "true", "Text tables read binary values as Base64";
    "hive.parquet.write.int64.timestamp", Flag, "false", "Parquet timestamps are written as INT64, not INT96";
    "hive.parquet.timestamp.time.unit", OneOf(&["nanos", "micros", "millis"]), "micros", "The unit of those";
    "hive.parquet.timestamp.skip.conversion", Flag, "true", "INT96 timestamps that Hive did not write are not shifted by the time zone";
    "hive.parquet.timestamp.legacy.conversion.enabled", Flag, "true", "INT96 timestamps of files that name no zone are shifted as Hive 2 did";
    "hive.parquet.date.proleptic.gregorian.default", Flag, "false", "Parquet files that name no calendar are proleptic Gregorian";
    "hive.parquet.date.proleptic.gregorian", Flag, "", "Parquet files are written in that calendar; by default, from Hive 3 on";
    "hive.avro.proleptic.gregorian.default", Flag, "false", "Avro files that name no calendar are proleptic Gregorian";
    "hive.avro.proleptic.gregorian", Flag, "", "Avro files are written in that calendar; by default, from Hive 3 on";
    "hive.avro.timestamp.skip.conversion", Flag, "false", "Timestamps of Avro files that name no zone are not shifted by the time zone";
    "hive.avro.timestamp.legacy.conversion.enabled", Flag, "true", "Those that are shifted are shifted as Hive 2 did";

    "hive.default.fileformat", OneOf(&["TextFile", "SequenceFile", "RCFile", "ORC", "Parquet", "Avro"]), "TextFile", "The format of a table without STORED AS";
    "hive.default.serde", Text, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", "The SerDe of text and sequence files";
    "hive.default.rcfile.serde", Text, "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe", "The SerDe of RC files";
    "hive.exec.schema.evolution", Flag, "true", "ALTER TABLE refuses changes that an ORC table's old files cannot follow";
    "hive.metastore.disallow.incompatible.col.type.changes", Flag, "true", "ALTER TABLE refuses a type that the old one does not convert to";
    "hive.msck.path.validation", OneOf(&["throw", "skip", "ignore"]), "throw", "What MSCK does with a folder that is no partition's";
    "hive.display.partition.cols.separately", Flag, "true", "DESCRIBE lists partition columns a second time";
    "hive.exec.drop.ignorenonexistent", Flag, "true", "Dropping what does not exist is not an error";
    "hive.default.fileformat.managed", OneOf(&["none", "TextFile", "SequenceFile", "RCFile", "ORC", "Parquet", "Avro"]), "none", "The format of a managed table without STORED AS, if it is another";
    "hive.table.parameters.default", Text, "", "Properties for each new table, as `a=1,b=2`";
    "hive.external.table.purge.default", Flag, "false", "New external tables get `external.table.purge`";
    "hive.ddl.createtablelike.properties.whitelist", Text, "", "More properties for CREATE TABLE LIKE to copy";
    "hive.decode.partition.name", Flag, "false", "SHOW PARTITIONS does not escape values";

    "hive.exec.script.allow.partial.consumption", Flag, "false", "A TRANSFORM program may end without reading all its input";

    "hive.transform.escape.input", Fixed, "false", "Use ROW FORMAT DELIMITED with ESCAPED BY instead";
    "hive.script.serde", Fixed, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", "Use ROW FORMAT SERDE instead";
    "hive.script.recordreader", Fixed, "org.apache.hadoop.hive.ql.exec.TextRecordReader", "Programs write lines";
    "hive.script.recordwriter", Fixed, "org.apache.hadoop.hive.ql.exec.TextRecordWriter", "Programs read lines";
    "hive.exec.script.wrapper", Fixed, "", "Put the wrapper in the USING command instead";
    "hive.ddl.output.format", Fixed, "text", "SHOW and DESCRIBE give rows, not JSON";
    "hive.exec.rowoffset", Fixed, "false", "There is no ROW__OFFSET__INSIDE__BLOCK";
    "hive.autogen.columnalias.prefix.includefuncname", Fixed, "false", "Name the columns with AS instead";
};

/// The second words of Hive's own keys. The rest of such a key is not checked: Hive has well over
/// a thousand that only tune it.
pub(crate) const HIVE_FAMILIES: &str = "acid added additional alias allow analyze archive arrow \
    async ats auto autogen aux avro basic binary blobstore cache cardinality cbo classloader cli \
    client cluster compaction compactor compat compute concatenate conf constraint convert count \
    counters create ctas current datetime ddl debug decode default describe direct disable display \
    distcp downloaded driver druid enforce entity error exec execution exim explain extend external \
    fetch file fileformat groupby hadoop hash hashtable hbase hcatalog hdfs heap heartbeat \
    hmshandler hook hwi iceberg ignore in index input insert int intermediate io jar jdbc jobname \
    join kudu lazysimple legacy limit lineage llap load local localize lock lockmgr locks log log4j \
    map mapjoin mapper mapred masking materializedview max merge metadata metastore mm mr msck \
    multi multigroupby mv new notification optimize orc order orderby outerjoin output parquet plan \
    ppd prewarm privilege ptf qtest query querylog ranger reloadable remove reorder repl resource \
    resultset rework rewrite root rpc sample scheduled scratch scratchdir script security semantic \
    serde2 serdes server server2 service session shims skewjoin smbjoin spark split splits ssl \
    stageid start stats streaming strict support syslog table task test testing tez thrift timedout \
    transactional transform transpose trigger txn typecheck udtf unlock use user users variable \
    vectorized warehouse write writeset xprod zookeeper";
