//! `POST /sqoop`: runs the command line in a JSON array, for as long as the answer is being read.

use std::sync::Arc;

use axum::body::Body;
use axum::{Extension, Json, Router};
use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, stream};
use serde::{Deserialize, Serialize};
use skep_extension::{Caller, Host, Routes};
use skep_model::Result;

use super::{Command, Event};

pub const ROUTE: &str = "/sqoop";

/// The answer has one on each line, in JSON.
#[derive(Debug, Serialize, Deserialize)]
pub enum Line {
    Event(Event),
    /// The last line: the number of rows copied.
    End(Result<u64>),
}

pub(crate) struct Route;

impl Routes for Route {
    fn prefix(&self) -> &str {
        ROUTE
    }

    fn router(&self, host: Arc<dyn Host>) -> Router {
        let run = async move |Extension(Caller(user)): Extension<Caller>,
                              Json(arguments): Json<Vec<String>>| {
            let (sender, lines) = mpsc::unbounded();
            let running = async move {
                let events = sender.clone();
                let report = Arc::new(move |event| _ = events.unbounded_send(Line::Event(event)));
                let outcome = async {
                    Command::parse(&arguments)?.run(host.connect(&user).await?, report).await
                };
                _ = sender.unbounded_send(Line::End(outcome.await));
                sender.close_channel();
                stream::empty()
            };
            let lines = stream::select(lines, running.flatten_stream());
            Body::from_stream(
                lines.map(|line| serde_json::to_string(&line).map(|json| json + "\n")),
            )
        };
        Router::new().route("/", axum::routing::post(run))
    }
}
