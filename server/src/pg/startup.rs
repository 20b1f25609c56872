//! From a new socket to a session.

use std::io;

use bytes::BufMut;
use pgwire::api::auth::sasl::scram::random_nonce;
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion};
use skep_engine::{Session, SessionOptions};
use skep_metastore::scram::{self, Exchange, Verifier};
use skep_model::{Properties, Quoting, error};

use super::cancel::Cancellers;
use super::error::{Failure, Result};
use super::settings;
use super::wire::{Fields, Wire};
use crate::auth::{Authenticator, Proof, User};
use crate::net::{MAX_LOGIN_MESSAGE, malformed};
use crate::server::Service;

const PROTOCOL_3_0: u32 = 3 << 16;
const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
const GSS_START: u32 = 7;
const GSS_CONTINUE: u32 = 8;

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
    let user = log_in(wire, &service.authenticator, &name).await?;
    wire.put(Authentication::Ok)?;

    let options = SessionOptions { quoting: Quoting::Standard, ..user.session_options() };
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

/// The server chooses the method, and does so by where the user's password is kept.
async fn log_in(wire: &mut Wire, authenticator: &Authenticator, name: &str) -> Result<User> {
    let peer = wire.socket.peer.clone();
    let claim = authenticator.claim(&peer, name).await?;
    match &claim.proof {
        Proof::Nothing => Ok(authenticator.log_in(&peer, name, "").await?),
        Proof::Directory(_) => {
            wire.put(Authentication::CleartextPassword)?;
            let answer = answer(wire).await?;
            Ok(authenticator.log_in(&peer, name, Fields(&answer).name()?).await?)
        }
        Proof::Missing(_) if authenticator.kerberos().is_some() => {
            put_gss(wire, GSS_START, &[]);
            let ticket = answer(wire).await?;
            let (user, accepted) =
                authenticator.log_in_by_ticket(&peer, ticket, Some(name)).await?;
            if !accepted.reply.is_empty() {
                put_gss(wire, GSS_CONTINUE, &accepted.reply);
            }
            Ok(user)
        }
        Proof::Own(verifier) | Proof::Missing(verifier) => {
            let signature = run_scram(wire, verifier.clone()).await?;
            let user = authenticator.conclude(&peer, &claim, signature.is_some()).await?;
            wire.put(Authentication::SASLFinal(signature.unwrap_or_default().into()))?;
            Ok(user)
        }
    }
}

/// The server's last message, if the client knows the password.
async fn run_scram(wire: &mut Wire, verifier: Verifier) -> io::Result<Option<String>> {
    wire.put(Authentication::SASL(vec![scram::MECHANISM.into()]))?;
    let first = answer(wire).await?;
    let mut fields = Fields(&first);
    let (mechanism, message) = (fields.name()?, fields.value()?.unwrap_or_default());
    let exchange = (str::from_utf8(message).ok())
        .filter(|_| mechanism == scram::MECHANISM)
        .and_then(|message| Exchange::start(verifier, message, &random_nonce()))
        .ok_or_else(|| malformed("not a SCRAM-SHA-256 login without channel binding"))?;
    wire.put(Authentication::SASLContinue(exchange.server_first.clone().into()))?;
    let last = answer(wire).await?;
    Ok(str::from_utf8(&last).ok().and_then(|last| exchange.finish(last)))
}

/// The library has no such message.
fn put_gss(wire: &mut Wire, code: u32, token: &[u8]) {
    wire.output.put_u8(b'R');
    wire.output.put_u32(8 + token.len() as u32);
    wire.output.put_u32(code);
    wire.output.put_slice(token);
}

async fn answer(wire: &mut Wire) -> io::Result<Vec<u8>> {
    wire.flush().await?;
    match wire.read(MAX_LOGIN_MESSAGE).await? {
        (b'p', answer) => Ok(answer),
        _ => Err(malformed("expected a password message")),
    }
}
