//! A session on a server, through `/api/v1`.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Body, Method, RequestBuilder, Response};
use skep_engine::CallerFiles;
use skep_model::{Properties, Result, bail};
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::target::Remote;
use crate::data_folder::about;
use crate::events::{Event, SessionState, Setup};
use crate::http::{Opened, Text};
use crate::local_files::{self, LocalFiles, files_under, inside, save};

const UPLOAD_CHUNK: usize = 256 << 10;

pub struct RemoteSession {
    pub remote: Remote,
    id: String,
    /// The part of the environment that the session's first variables mention.
    environment: Properties,
}

/// The environment variables that `text` mentions. The rest are none of the server's business.
fn mentioned_environment(text: &str) -> impl Iterator<Item = (String, String)> {
    text.split("env:").skip(1).filter_map(|rest| {
        let name = rest.split(|c: char| matches!(c, '}' | ';') || c.is_whitespace()).next()?;
        Some((name.into(), std::env::var(name).ok()?))
    })
}

fn bytes_of(response: Response) -> BoxStream<'static, io::Result<bytes::Bytes>> {
    response.bytes_stream().map_err(io::Error::other).boxed()
}

impl RemoteSession {
    pub async fn open(remote: Remote, setup: &Setup) -> Result<(Self, SessionState)> {
        let Opened { id, session } =
            Remote::json(remote.request(Method::POST, "sessions").json(setup)).await?;
        let environment = setup.settings.values().flat_map(|v| mentioned_environment(v)).collect();
        Ok((Self { remote, id, environment }, session))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.remote.request(method, &format!("sessions/{}{path}", self.id))
    }

    fn post_text(&self, path: &str, sql: &str) -> RequestBuilder {
        let mut environment = self.environment.clone();
        environment.extend(mentioned_environment(sql));
        self.request(Method::POST, path).json(&Text { sql: sql.into(), environment })
    }

    pub async fn execute<'a>(&'a self, sql: &'a str) -> Result<BoxStream<'a, Result<Event>>> {
        let response = Remote::send(self.post_text("/statements", sql)).await?;
        let events = Remote::lines(response);
        Ok(events.try_filter_map(move |event| self.take_event(sql, event)).boxed())
    }

    /// Answers a request for files, and passes any other event on.
    async fn take_event(&self, sql: &str, event: Event) -> Result<Option<Event>> {
        let outcome = match &event {
            // Variables and escapes hide a path; without them, it must be one that the user wrote.
            Event::Upload { path } | Event::Download { path, .. }
                if ![path, "${", "\\"].iter().any(|text| sql.contains(text)) =>
            {
                bail!(Permission, "the server asked for {path}, which the statement does not name")
            }
            Event::Upload { path } => self.upload(path).await,
            Event::Download { path, files } => self.download(path, files).await,
            _ => return Ok(Some(event)),
        };
        Remote::send(self.request(Method::POST, "/transferred").json(&outcome.err())).await?;
        Ok(None)
    }

    async fn upload(&self, pattern: &str) -> Result<()> {
        for (number, path) in local_files::matches(pattern).await?.iter().enumerate() {
            let name = path.file_name().unwrap_or("folder".as_ref()).display();
            if !path.is_dir() {
                self.upload_file(path, &format!("{number}/{name}")).await?;
                continue;
            }
            for file in files_under(path)? {
                self.upload_file(&path.join(&file), &format!("{number}/{name}/{file}")).await?;
            }
        }
        Ok(())
    }

    async fn upload_file(&self, path: &Path, name: &str) -> Result<()> {
        let file = File::open(path).await.map_err(about(path))?;
        let executable = file.metadata().await?.permissions().mode() & 0o100 != 0;
        let request = (self.request(Method::PUT, "/file"))
            .query(&[("name", name), ("executable", &executable.to_string())])
            .body(Body::wrap_stream(ReaderStream::with_capacity(file, UPLOAD_CHUNK)));
        Remote::send(request).await.map(drop)
    }

    async fn download(&self, path: &str, files: &[String]) -> Result<()> {
        let staged = tempfile::TempDir::with_prefix("skep-download-")?;
        for name in files {
            let request = self.request(Method::GET, "/file").query(&[("name", name)]);
            let bytes = bytes_of(Remote::send(request).await?);
            save(&inside(staged.path(), name)?, false, bytes).await?;
        }
        LocalFiles::new(self.remote.data.as_deref()).deliver(staged.path(), path).await
    }

    pub async fn cancel(&self) -> Result<()> {
        Remote::send(self.request(Method::POST, "/cancel")).await.map(drop)
    }

    pub async fn substitute(&self, sql: &str) -> Result<String> {
        Remote::json(self.post_text("/substitute", sql)).await
    }

    pub async fn names(&self, database: &str) -> Result<BTreeSet<String>> {
        Remote::json(self.request(Method::GET, "/names").query(&[("database", database)])).await
    }

    /// If this fails, the server ends the session once it has been idle for long enough.
    pub async fn close(&self) {
        _ = Remote::send(self.request(Method::DELETE, "")).await;
    }
}
