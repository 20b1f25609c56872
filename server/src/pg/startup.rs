//! From a new socket to a session.

use std::io;

use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion};
use skep_engine::{Session, SessionOptions};
use skep_model::{Properties, Quoting, error};

use super::cancel::Cancellers;
use super::error::{Failure, Result};
use super::settings;
use super::wire::{Fields, Wire};
use crate::AuthMode;
use crate::auth::scram::{self, Exchange};
use crate::auth::{Authenticator, User, refusal};
use crate::net::{MAX_LOGIN_MESSAGE, malformed};
use crate::server::Service;

const PROTOCOL_3_0: u32 = 3 << 16;
const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;

/// `None` if the connection only came to cancel another's statement.
pub async fn start(
    wire: &mut Wire,
    service: &Service,
    cancellers: &Cancellers,
) -> Result<Option<Session>> {
    let (version, mut parameters) = loop {
        let body = wire.read_startup().await?;
        let mut fields = Fields(&body);
        match fields.u32()? {
            SSL_REQUEST if wire.socket.can_start_tls() => {
                wire.socket.send(b"S").await?;
                wire.socket.start_tls().await?;
            }
            SSL_REQUEST | GSS_REQUEST => wire.socket.send(b"N").await?,
            CANCEL_REQUEST => {
                cancellers.cancel((fields.u32()?, fields.u32()?));
                return Ok(None);
            }
            version if version >> 16 == 3 => break (version, read_parameters(fields)?),
            other => return Err(malformed(format!("unknown protocol version {other:#x}")).into()),
        }
    };
    let extensions = parameters.extract_if(.., |name, _| name.starts_with("_pq_."));
    let extensions: Vec<String> = extensions.map(|(name, _)| name).collect();
    if version != PROTOCOL_3_0 || !extensions.is_empty() {
        wire.put(NegotiateProtocolVersion::new(PROTOCOL_3_0 as i32, extensions))?;
    }

    let name = parameters.remove("user").unwrap_or_default();
    wire.socket.peer.check_encryption()?;
    let user = log_in(wire, &service.authenticator, &name).await?;
    wire.socket.peer.admit()?;
    wire.put(Authentication::Ok)?;

    let options =
        SessionOptions { protocol: "pg", quoting: Quoting::Standard, ..user.session_options() };
    let session = service.engine.open_session(options);
    // BI tools write GROUP BY 1.
    session.set("hive.groupby.position.alias", "true")?;
    if let Some(database) = parameters.remove("database").filter(|database| !database.is_empty()) {
        // Clients that were given no database ask for one of these.
        let is_stand_in = database == name || database == "postgres";
        session
            .use_database(&database)
            .await
            .or_else(|e| if is_stand_in { Ok(()) } else { Err(e) })?;
    }
    let options = command_line_options(&parameters.remove("options").unwrap_or_default())?;
    for (name, value) in options.into_iter().chain(parameters) {
        settings::set(&session, &name, &value).await?;
    }
    Ok(Some(session))
}

fn read_parameters(mut fields: Fields) -> io::Result<Properties> {
    let mut parameters = Properties::new();
    loop {
        match fields.name()? {
            "" => return Ok(parameters),
            name => parameters.insert(name.into(), fields.name()?.into()),
        };
    }
}

/// Reads `-c name=value` and `--name=value`, where a backslash keeps a space from ending a word.
fn command_line_options(text: &str) -> Result<Vec<(String, String)>> {
    let text = text.replace("\\ ", "\0");
    let setting = |word: &str| {
        let word = word.replace('\0', " ");
        let bare = word.strip_prefix("-c").or(word.strip_prefix("--")).unwrap_or(&word);
        let (name, value) = bare.split_once('=').ok_or_else(|| {
            Failure::from(error!(Syntax, "The startup option {word} is not -c name=value"))
        })?;
        Ok((name.into(), value.into()))
    };
    text.split_whitespace().filter(|word| *word != "-c").map(setting).collect()
}

async fn log_in(wire: &mut Wire, authenticator: &Authenticator, name: &str) -> Result<User> {
    let (user, verifier) = authenticator.look_up(name).await?;
    if authenticator.mode == AuthMode::Trust {
        return Ok(user);
    }
    let first = ask(wire, Authentication::SASL(vec![scram::MECHANISM.into()])).await?;
    let mut fields = Fields(&first);
    let (mechanism, message) = (fields.name()?, fields.value()?.unwrap_or_default());
    let exchange = (str::from_utf8(message).ok())
        .filter(|_| mechanism == scram::MECHANISM)
        .and_then(|message| {
            Exchange::start(verifier, message, &pgwire::api::auth::sasl::scram::random_nonce())
        })
        .ok_or_else(|| malformed("not a SCRAM-SHA-256 login without channel binding"))?;
    let last =
        ask(wire, Authentication::SASLContinue(exchange.server_first.clone().into())).await?;
    let signature = str::from_utf8(&last).ok().and_then(|last| exchange.finish(last));
    wire.put(Authentication::SASLFinal(signature.ok_or_else(|| refusal(&user))?.into()))?;
    Ok(user)
}

async fn ask(wire: &mut Wire, request: Authentication) -> io::Result<Vec<u8>> {
    wire.put(request)?;
    wire.flush().await?;
    match wire.read(MAX_LOGIN_MESSAGE).await? {
        (b'p', answer) => Ok(answer),
        _ => Err(malformed("expected a password message")),
    }
}
