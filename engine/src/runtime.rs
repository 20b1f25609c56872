//! The threads that run statements.

use skep_model::Result;
use tokio::runtime::{Handle, Runtime};

/// Plans and expressions are trees that DataFusion and Rust's own `Drop` walk by recursion. Only
/// the pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;
const BLOCKING_THREADS: usize = 128;

/// The last handle on an engine may be dropped inside a task, where a runtime cannot wait.
pub(crate) struct QueryRuntime {
    runtime: Option<Runtime>,
    pub handle: Handle,
}

impl Drop for QueryRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl QueryRuntime {
    pub fn start(threads: usize) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("skep-query")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}
