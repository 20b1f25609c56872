//! `hcat://host:9083/database/table/key=value;key=value`

use skep_model::{Result, error};

/// The partitions of a table that have these values. The host is always this warehouse.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionUri {
    pub database: String,
    pub table: String,
    pub values: Vec<(String, String)>,
}

impl PartitionUri {
    pub fn is_one(uri: &str) -> bool {
        uri.starts_with("hcat://")
    }

    pub fn parse(uri: &str) -> Result<Self> {
        let read = || {
            let mut parts = uri.strip_prefix("hcat://")?.splitn(4, '/').skip(1);
            let (database, table) = (parts.next()?.into(), parts.next()?.into());
            let pairs = parts.next().unwrap_or_default().split(';').filter(|pair| !pair.is_empty());
            let values = pairs.map(|pair| pair.split_once('=').map(|(k, v)| (k.into(), v.into())));
            Some(Self { database, table, values: values.collect::<Option<_>>()? })
        };
        read().ok_or_else(|| {
            error!(Invalid, "{uri} is not like hcat://host/database/table/key=value")
        })
    }

    pub(crate) fn value(&self, key: &str) -> Result<&str> {
        let found =
            self.values.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str());
        found.ok_or_else(|| error!(Invalid, "the dataset's URI has no partition key {key}"))
    }

    pub(crate) fn joined(&self, pair: impl Fn(&str, &str) -> String, between: &str) -> String {
        self.values.iter().map(|(key, value)| pair(key, value)).collect::<Vec<_>>().join(between)
    }
}
