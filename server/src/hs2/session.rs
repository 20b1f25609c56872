//! A HiveServer2 session: an engine session and its open operations.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skep_engine::Session;
use skep_model::{Result, bail, error};
use uuid::Uuid;

use super::Version;
use super::operation::Operation;

const MAX_OPERATIONS: usize = 10_000;

pub struct HiveSession {
    pub engine: Session,
    pub version: Version,
    /// Whether it ends with a connection, which shows that its client is still there.
    is_connected: bool,
    operations: Mutex<HashMap<Uuid, Arc<Operation>>>,
}

impl HiveSession {
    pub fn new(engine: Session, version: Version, is_connected: bool) -> Self {
        Self { engine, version, is_connected, operations: Mutex::default() }
    }

    /// Starts an operation, if there is room for one more.
    pub fn add(&self, start: impl FnOnce() -> Result<Operation>) -> Result<(Uuid, Arc<Operation>)> {
        let mut operations = self.operations.lock();
        if operations.len() == MAX_OPERATIONS {
            bail!(Limit, "The session has {MAX_OPERATIONS} operations that were never closed");
        }
        let (id, operation) = (Uuid::new_v4(), Arc::new(start()?));
        operations.insert(id, operation.clone());
        Ok((id, operation))
    }

    pub fn operation(&self, id: Uuid) -> Result<Arc<Operation>> {
        let operation = self.operations.lock().get(&id).cloned().inspect(|found| found.note_call());
        operation.ok_or_else(|| error!(NotFound, "Invalid OperationHandle {id}: it was closed"))
    }

    pub fn close_operation(&self, id: Uuid) {
        if let Some(operation) = self.operations.lock().remove(&id) {
            operation.close();
        }
    }

    /// Stops its statements, even those that a call on another connection is waiting for.
    pub fn close(&self) {
        self.operations.lock().drain().for_each(|(_, operation)| operation.close());
    }

    pub fn is_busy(&self) -> bool {
        self.operations.lock().values().any(|operation| operation.is_running())
    }

    /// Frees what its client has not asked after for `timeout`.
    pub fn give_up_after(&self, timeout: Duration) {
        for operation in self.operations.lock().values() {
            let is_in_a_call = Arc::strong_count(operation) > 1;
            if !(is_in_a_call || self.is_connected && operation.is_running()) {
                operation.give_up_after(timeout);
            }
        }
    }
}
