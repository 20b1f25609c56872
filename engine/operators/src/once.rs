//! Work that several streams wait for, and that runs once.

use std::fmt;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;

type Work<T> = Shared<BoxFuture<'static, Result<Arc<T>, Arc<DataFusionError>>>>;

/// It lets go of the result when the last user has come, so that the result's memory is freed as
/// soon as they are done, not when the plan is dropped.
pub(crate) struct Once<T>(Mutex<Option<(Work<T>, usize)>>);

impl<T: Send + Sync + 'static> Once<T> {
    /// The result of the work that the first of `users` callers starts.
    pub fn share<F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        users: usize,
        start: impl FnOnce() -> F,
    ) -> BoxFuture<'static, Result<Arc<T>>> {
        let mut state = self.0.lock();
        let (work, awaited) = state.take().unwrap_or_else(|| {
            (start().map_ok(Arc::new).map_err(Arc::new).boxed().shared(), users)
        });
        *state = (awaited > 1).then(|| (work.clone(), awaited - 1));
        let is_awaited = users > 1;
        let release = move |_: &_| {
            if is_awaited {
                release_woken_task();
            }
        };
        work.inspect(release).map_err(DataFusionError::Shared).boxed()
    }
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> fmt::Debug for Once<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Once")
    }
}

/// Tokio keeps the task that a thread woke last for that thread alone, to run when the current one
/// pauses, which a query's seldom does. A newer task moves it to where an idle thread can take it.
pub(crate) fn release_woken_task() {
    tokio::spawn(async {});
}

/// Runs each future as a task. Dropping the result stops them, as does the first error.
pub(crate) async fn in_parallel<T: Send + 'static>(
    futures: impl Iterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let tasks = futures.map(SpawnedTask::spawn).map(|task| async move {
        task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
    });
    futures::future::try_join_all(tasks.collect::<Vec<_>>()).await
}
