//! What an engine is started with.

use std::path::PathBuf;

use skep_model::Properties;

const DEFAULT_MEMORY: usize = 4 << 30;

#[derive(Clone, Debug)]
pub struct Config {
    /// The data folder. It is created if it is missing.
    pub data: PathBuf,
    /// The bytes that all running queries may hold between them.
    pub memory: usize,
    /// The threads that run queries.
    pub threads: usize,
    /// What every session starts with, as if it had SET them.
    pub settings: Properties,
    /// Old name nodes, as `host` or `host:port`, whose `hdfs://` addresses mean this warehouse.
    pub name_nodes: Vec<String>,
}

impl Config {
    /// Uses every core, and 4 GiB of memory.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            memory: DEFAULT_MEMORY,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            settings: Properties::new(),
            name_nodes: Vec::new(),
        }
    }
}
