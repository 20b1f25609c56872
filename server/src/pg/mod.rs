//! PostgreSQL's wire protocol: simple and extended queries, cursors, COPY and cancellation.
//!
//! <https://www.postgresql.org/docs/current/protocol-flow.html>

mod cancel;
mod catalog;
mod command;
mod connection;
mod copy;
mod error;
mod json;
mod numeric;
mod outcome;
mod parameters;
mod portal;
mod rows;
mod settings;
mod startup;
mod state;
mod statement;
mod wire;

use std::io;
use std::sync::Arc;

use crate::net::{Listener, Stream};
use crate::server::Service;
use cancel::Cancellers;
use connection::Connection;
use error::{Failure, PROTOCOL_VIOLATION, Report};
use wire::Wire;

pub async fn serve(listener: Listener, service: Arc<Service>) {
    let cancellers = Arc::new(Cancellers::default());
    listener
        .accept(move |socket| serve_connection(socket, service.clone(), cancellers.clone()))
        .await;
}

async fn serve_connection(
    socket: Stream,
    service: Arc<Service>,
    cancellers: Arc<Cancellers>,
) -> io::Result<()> {
    let mut wire = Wire::new(socket);
    let (report, result) = match converse(&mut wire, &service, &cancellers).await {
        Ok(()) => return Ok(()),
        Err(Failure::Request(report)) => (report, Ok(())),
        Err(Failure::Connection(error)) if error.kind() == io::ErrorKind::InvalidData => {
            (Report::new(PROTOCOL_VIOLATION, error.to_string()), Err(error))
        }
        Err(Failure::Connection(error)) => return Err(error),
    };
    wire.put(report.response("FATAL"))?;
    wire.flush().await.and(result)
}

async fn converse(
    wire: &mut Wire,
    service: &Service,
    cancellers: &Cancellers,
) -> error::Result<()> {
    let Some(session) = startup::start(wire, service, cancellers).await? else { return Ok(()) };
    Ok(Connection::new(wire, session, cancellers.register()).run().await?)
}
