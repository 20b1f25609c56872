//! Sqoop's flags: which tool takes which, and reading them from a command line.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_model::{Properties, Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tool {
    Import,
    ImportAllTables,
    Export,
    Job,
    Eval,
    Merge,
    ListDatabases,
    ListTables,
    CreateHiveTable,
    Codegen,
    Help,
    Version,
}

// A flag that ends with `=` takes a value.
const CONNECTING: &str = "connect= username= password= P password-file= password-alias= connection-param-file= relaxed-isolation";
/// They tune MapReduce, or say where Java's classes go.
pub(super) const WITHOUT_EFFECT: &str = "verbose help driver= connection-manager= direct batch fetch-size= \
    direct-split-size= inline-lob-limit= split-limit= hadoop-home= hadoop-mapred-home= hive-home= hcatalog-home= \
    mapreduce-job-name= outdir= bindir= package-name= jar-file= delete-compile-dir skip-dist-cache throw-on-error \
    temporary-rootdir= escape-mapping-column-names= oracle-escaping-disabled= metadata-transaction-isolation-level= \
    parquet-configurator-implementation= autoreset-to-one-mapper meta-connect= meta-username= meta-password= \
    hs2-url= hs2-user= hs2-keytab= conf= fs= jt= files= libjars= archives=";
const TEXT: &str = "class-name= fields-terminated-by= lines-terminated-by= enclosed-by= optionally-enclosed-by= escaped-by= \
    mysql-delimiters null-string= null-non-string= input-fields-terminated-by= input-lines-terminated-by= \
    input-enclosed-by= input-optionally-enclosed-by= input-escaped-by= input-null-string= input-null-non-string= \
    map-column-java= map-column-hive=";
const HIVE: &str = "hive-import hive-table= hive-database= hive-overwrite create-hive-table hive-drop-import-delims \
    hive-delims-replacement= hive-partition-key= hive-partition-value= external-table-dir= hcatalog-table= \
    hcatalog-database= hcatalog-partition-keys= hcatalog-partition-values=";
const WRITING: &str = "num-mappers= warehouse-dir= as-textfile as-avrodatafile as-parquetfile as-orcfile compress \
    compression-codec= create-hcatalog-table drop-and-create-hcatalog-table hcatalog-storage-stanza= hcatalog-external-table";
const SELECTING: &str = "table= query= columns= where=";
const IMPORT: &str = "split-by= boundary-query= target-dir= append delete-target-dir incremental= check-column= last-value= merge-key= validate";
const EXPORT: &str = "table= columns= export-dir= num-mappers= update-key= update-mode= staging-table= clear-staging-table validate";
const SHORT: [(&str, &str); 3] = [("m", "num-mappers"), ("z", "compress"), ("e", "query")];

/// The starts of flags that Sqoop has and Skep has not, and what to do instead.
const UNSUPPORTED: [(&[&str], &str); 5] = [
    (&["as-sequencefile", "as-binaryfile"], "use --as-parquetfile or --as-avrodatafile"),
    (&["hbase-", "column-family"], "import into a table, then INSERT from it"),
    (&["accumulo-"], "Skep does not write to Accumulo"),
    (&["call"], "export to a table, then call the procedure with sqoop eval"),
    (&["validator", "validation-"], "--validate alone compares the numbers of rows"),
];

/// Each tool's name, its flags, and what it does.
pub(super) const TOOLS: [(Tool, &str, &[&str], &str); 12] = [
    (
        Tool::Codegen,
        "codegen",
        &[CONNECTING, TEXT, HIVE, SELECTING],
        "Record a table's columns, for merge",
    ),
    (
        Tool::CreateHiveTable,
        "create-hive-table",
        &[CONNECTING, TEXT, HIVE, "table="],
        "Make a table like a database's",
    ),
    (Tool::Eval, "eval", &[CONNECTING, "query="], "Run a statement in a database"),
    (
        Tool::Export,
        "export",
        &[CONNECTING, TEXT, HIVE, EXPORT],
        "Copy files or a table to a database",
    ),
    (Tool::Help, "help", &[], "List the tools, or the flags of one"),
    (
        Tool::Import,
        "import",
        &[CONNECTING, TEXT, HIVE, WRITING, SELECTING, IMPORT],
        "Copy a table or query from a database",
    ),
    (
        Tool::ImportAllTables,
        "import-all-tables",
        &[CONNECTING, TEXT, HIVE, WRITING, "exclude-tables="],
        "Copy every table",
    ),
    (Tool::Job, "job", &["create= delete= exec= show= list"], "Save, run and list commands"),
    (Tool::ListDatabases, "list-databases", &[CONNECTING], "List a server's databases"),
    (Tool::ListTables, "list-tables", &[CONNECTING], "List a database's tables"),
    (
        Tool::Merge,
        "merge",
        &["new-data= onto= target-dir= merge-key= class-name="],
        "Lay newer rows over older ones",
    ),
    (Tool::Version, "version", &[], "Show the version"),
];

impl Tool {
    pub(super) fn named(name: &str) -> Result<Self> {
        let found = TOOLS.iter().find(|tool| tool.1 == name).map(|tool| tool.0);
        found.ok_or_else(|| match name {
            "metastore" | "import-mainframe" => {
                error!(Unsupported, "sqoop {name} is not supported")
            }
            _ => error!(Invalid, "No such sqoop tool: {name}").with_hint("see 'sqoop help'"),
        })
    }

    pub fn name(self) -> &'static str {
        TOOLS.iter().find(|tool| tool.0 == self).map_or("", |tool| tool.1)
    }

    /// Those that have an effect.
    pub(super) fn flags(self) -> impl Iterator<Item = &'static str> {
        TOOLS
            .iter()
            .filter(move |tool| tool.0 == self)
            .flat_map(|tool| tool.2)
            .flat_map(|group| group.split(' '))
    }

    /// A flag's full name, and whether it takes a value.
    fn flag(self, name: &str) -> Option<(&'static str, bool)> {
        let name = SHORT.iter().find(|short| short.0 == name).map_or(name, |short| short.1);
        let flag = self
            .flags()
            .chain(WITHOUT_EFFECT.split(' '))
            .find(|flag| flag.trim_end_matches('=') == name)?;
        Some((flag.trim_end_matches('='), flag.ends_with('=')))
    }
}

/// The flags of one command. It has no `Debug`, since it may hold a password.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Flags {
    /// A flag that takes no value has an empty one.
    pub values: BTreeMap<String, String>,
    /// What `-D` sets.
    pub properties: Properties,
    /// What follows `--`.
    pub extra: Vec<String>,
}

impl Flags {
    /// As in Sqoop, one dash does for two, and of two values the first counts.
    pub fn read(tool: Tool, words: &[String]) -> Result<Self> {
        let (mut flags, mut words) = (Self::default(), words.iter().peekable());
        while let Some(word) = words.next() {
            if word == "--" {
                flags.extra = words.cloned().collect();
                break;
            }
            if let Some(attached) = word.strip_prefix("-D") {
                let pair = if attached.is_empty() {
                    words.next().map(String::as_str)
                } else {
                    Some(attached)
                };
                let pair = pair.and_then(|pair| pair.split_once('='));
                let (key, value) = pair.ok_or_else(|| error!(Invalid, "-D needs KEY=VALUE"))?;
                flags.properties.insert(key.trim().into(), value.into());
                continue;
            }
            let Some(bare) = word.strip_prefix("--").or_else(|| word.strip_prefix('-')) else {
                // It may be the rest of a password that has a blank.
                let shown =
                    if flags.has("password") { "A word".into() } else { format!("'{word}'") };
                return Err(error!(
                    Invalid,
                    "{shown} stands where a flag should, {} words from the end",
                    words.len()
                )
                .with_hint("put a value that has blanks in quotes"));
            };
            let (name, attached) = match (bare.split_once('='), bare.strip_prefix('m')) {
                (Some((name, value)), _) => (name, Some(value)),
                (_, Some(count)) if count.parse::<u32>().is_ok() => ("m", Some(count)),
                _ => (bare, None),
            };
            let (name, takes_value) = tool.flag(name).ok_or_else(|| unknown(tool, name))?;
            let is_flag =
                |word: &str| word.strip_prefix("--").is_some_and(|name| tool.flag(name).is_some());
            let value = match attached {
                None if !takes_value => "",
                Some(_) if !takes_value => bail!(Invalid, "--{name} takes no value"),
                Some(value) => value,
                None => words
                    .next_if(|word| !is_flag(word))
                    .map(|word| without_double_quotes(word))
                    .ok_or_else(|| error!(Invalid, "--{name} needs a value"))?,
            };
            flags.values.entry(name.into()).or_insert_with(|| value.into());
        }
        Ok(flags)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| error!(Invalid, "--{name} is required"))
    }

    /// The items of a value such as `a, b`.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let items = self.get(name).into_iter().flat_map(|value| value.split(','));
        items.map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// Which of these flags was given, if no more than one was.
    pub fn one_of<'a>(&self, names: &[&'a str]) -> Result<Option<&'a str>> {
        let mut given = names.iter().copied().filter(|name| self.has(name));
        match (given.next(), given.next()) {
            (Some(first), Some(second)) => {
                bail!(Invalid, "--{first} and --{second} cannot be used together")
            }
            (only, _) => Ok(only),
        }
    }

    /// Refuses any of `names` that is given without one of `needed`.
    pub fn need(&self, names: &[&str], needed: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.has(name)) {
            Some(name) if !needed.iter().any(|needed| self.has(needed)) => {
                bail!(Invalid, "--{name} needs --{}", needed.join(" or --"))
            }
            _ => Ok(()),
        }
    }
}

/// Oozie passes a `<command>` on with its quotes, and Sqoop drops them.
fn without_double_quotes(value: &str) -> &str {
    let inside = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inside.filter(|inside| !inside.contains('"')).unwrap_or(value)
}

fn unknown(tool: Tool, name: &str) -> skep_model::Error {
    match UNSUPPORTED.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)))
    {
        Some((_, remedy)) => error!(Unsupported, "--{name} is not supported").with_hint(*remedy),
        None => error!(Invalid, "sqoop {} has no flag --{name}", tool.name())
            .with_hint(format!("see 'sqoop help {}'", tool.name())),
    }
}
