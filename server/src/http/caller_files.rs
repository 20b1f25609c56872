//! LOCAL paths of a caller on another machine.
//!
//! When a statement needs the caller's files, its stream of events asks for them. The caller
//! moves them with requests of its own, says that it is done, and the statement goes on.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use axum::body::Body;
use futures::TryStreamExt;
use parking_lot::Mutex;
use skep_engine::CallerFiles;
use skep_model::{Error, Result, error};
use tempfile::TempDir;
use tokio::fs::File;
use tokio::sync::{mpsc, oneshot};
use tokio_util::io::ReaderStream;

use crate::events::Event;
use crate::local_files::{files_under, inside, save};

#[derive(Default)]
pub struct RemoteFiles {
    state: Mutex<State>,
    one_at_a_time: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    events: Option<mpsc::Sender<Event>>,
    transfer: Option<(PathBuf, oneshot::Sender<Option<Error>>)>,
    uploaded: Vec<TempDir>,
}

impl RemoteFiles {
    pub fn begin_statement(&self, events: &mpsc::Sender<Event>) {
        self.state.lock().events = Some(events.clone());
    }

    /// Removes what was uploaded for the statement.
    pub fn end_statement(&self) {
        *self.state.lock() = State::default();
    }

    /// Asks the caller to move files into or out of `folder`, and waits until it has.
    async fn transfer(&self, folder: &Path, request: Event) -> Result<()> {
        let _turn = self.one_at_a_time.lock().await;
        let (done, outcome) = oneshot::channel();
        let events = {
            let mut state = self.state.lock();
            state.transfer = Some((folder.into(), done));
            state.events.clone()
        };
        let gone = || error!(Cancelled, "The caller left while its files were being moved");
        events.ok_or_else(gone)?.send(request).await.map_err(|_| gone())?;
        outcome.await.map_err(|_| gone())?.map_or(Ok(()), Err)
    }

    pub fn finish_transfer(&self, error: Option<Error>) {
        if let Some((_, done)) = self.state.lock().transfer.take() {
            _ = done.send(error);
        }
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        match &self.state.lock().transfer {
            Some((folder, _)) => inside(folder, name),
            None => Err(error!(Conflict, "No statement is waiting for files")),
        }
    }

    pub async fn receive(&self, name: &str, executable: bool, body: Body) -> Result<()> {
        let bytes = body.into_data_stream().map_err(io::Error::other);
        save(&self.path(name)?, executable, bytes).await
    }

    pub async fn send(&self, name: &str) -> Result<Body> {
        Ok(Body::from_stream(ReaderStream::new(File::open(self.path(name)?).await?)))
    }
}

#[async_trait]
impl CallerFiles for RemoteFiles {
    async fn fetch(&self, path: &str) -> Result<PathBuf> {
        let folder = TempDir::with_prefix("skep-upload-")?;
        let root = folder.path().to_owned();
        self.state.lock().uploaded.push(folder);
        self.transfer(&root, Event::Upload { path: path.into() }).await?;
        // The caller sends each match of the path as NUMBER/NAME.
        Ok(match Path::new(path).file_name() {
            Some(name) if !skep_fs::dfs::is_pattern(path) => root.join("0").join(name),
            _ => root.join("*/*"),
        })
    }

    async fn deliver(&self, staged: &Path, path: &str) -> Result<()> {
        let files = files_under(staged)?;
        self.transfer(staged, Event::Download { path: path.into(), files }).await
    }
}
