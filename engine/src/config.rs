//! What an engine is started with.

use std::path::PathBuf;

use skep_model::Properties;

/// That of the machine, or of the container.
fn total_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The data folder. It is created if it is missing.
    pub data: PathBuf,
    /// The bytes that all running queries and the cache may hold between them.
    pub memory: usize,
    /// The threads that run queries.
    pub threads: usize,
    /// What every session starts with, as if it had SET them.
    pub settings: Properties,
    /// Old name nodes, as `host` or `host:port`, whose `hdfs://` addresses mean this warehouse.
    pub name_nodes: Vec<String>,
}

impl Config {
    /// Uses every core, and half of the memory.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            memory: total_memory() as usize / 2,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            settings: Properties::new(),
            name_nodes: Vec::new(),
        }
    }
}
