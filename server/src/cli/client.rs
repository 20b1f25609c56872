//! One session for `skep sql`, in this process or on a server.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use skep_engine::{Monitor, Session, SessionOptions};
use skep_fs::dfs::{Backend, Direct};
use skep_model::Result;
use tokio::sync::mpsc;

use super::remote::RemoteSession;
use super::target::Target;
use crate::events::{self, Event, SessionState, Setup};
use crate::local_files::LocalFiles;

pub enum Client {
    Local { session: Session, running: Mutex<Monitor> },
    Remote(Box<RemoteSession>),
}

impl Client {
    pub async fn open(target: Target, setup: &Setup) -> Result<(Self, SessionState)> {
        match target {
            Target::Local { engine, user } => {
                let text = |text: std::ffi::OsString| text.into_string().ok();
                let variables = std::env::vars_os();
                let session = engine.open_session(SessionOptions {
                    user,
                    protocol: "local",
                    files: Some(Arc::new(LocalFiles::new(Some(engine.metastore().folder())))),
                    ..SessionOptions::default()
                });
                session.define_environment(
                    variables.filter_map(|(k, v)| text(k).zip(text(v))).collect(),
                );
                let state = setup.apply(&session).await?;
                Ok((Self::Local { session, running: Mutex::default() }, state))
            }
            Target::Remote(remote) => {
                let (session, state) = RemoteSession::open(remote, setup).await?;
                Ok((Self::Remote(session.into()), state))
            }
        }
    }

    /// A statement's events. An error here means that the server can no longer be reached.
    pub async fn execute<'a>(&'a self, sql: &'a str) -> Result<BoxStream<'a, Result<Event>>> {
        match self {
            Self::Local { session, running } => {
                let (sender, mut receiver) = mpsc::channel(1);
                let execution = session.execute(sql, Vec::new());
                *running.lock() = execution.monitor();
                tokio::spawn(events::report(session.clone(), execution, sender));
                Ok(stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(Ok).boxed())
            }
            Self::Remote(remote) => remote.execute(sql).await,
        }
    }

    pub async fn cancel(&self) -> Result<()> {
        match self {
            Self::Local { running, .. } => running.lock().cancel(),
            Self::Remote(remote) => remote.cancel().await?,
        }
        Ok(())
    }

    pub async fn substitute(&self, sql: &str) -> Result<String> {
        match self {
            Self::Local { session, .. } => Ok(session.substitute(sql)?.into()),
            Self::Remote(remote) => remote.substitute(sql).await,
        }
    }

    pub async fn names(&self, database: &str) -> Result<BTreeSet<String>> {
        match self {
            Self::Local { session, .. } => events::names(session, database).await,
            Self::Remote(remote) => remote.names(database).await,
        }
    }

    pub fn file_system(&self) -> Box<dyn Backend> {
        match self {
            Self::Local { session, .. } => {
                Box::new(Direct::new(session.engine().file_system().clone(), session.user()))
            }
            Self::Remote(session) => Box::new(session.remote.clone()),
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Local { session, .. } => session.engine().close().await,
            Self::Remote(remote) => remote.close().await,
        }
    }
}
