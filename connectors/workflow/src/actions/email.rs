//! `<email>`.

use std::time::Duration;

use mail_send::SmtpClientBuilder;
use mail_send::mail_builder::MessageBuilder;
use mail_send::smtp::message::Message;
use percent_encoding::percent_decode_str;
use skep_model::{Result, bail, error};
use url::Url;

use super::{Context, Outcome};
use crate::Config;

const DEFAULT_SENDER: &str = "oozie@localhost";
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Mailer {
    url: Url,
    from: String,
}

impl Mailer {
    /// Makes no connection.
    pub fn new(config: &Config) -> Result<Self> {
        let url = config.smtp.as_deref().ok_or_else(|| {
            error!(Unsupported, "<email> needs an SMTP server")
                .with_hint("start the server with --smtp smtp://HOST:25")
        })?;
        let is_smtp = |url: &Url| {
            url.has_host() && matches!(url.scheme(), "smtp" | "smtps" | "smtp+starttls")
        };
        let Some(url) = Url::parse(url).ok().filter(is_smtp) else {
            bail!(
                Invalid,
                "the SMTP server needs a URL that starts with smtp://, smtps:// or smtp+starttls://"
            )
        };
        if url.scheme() == "smtp" && url.password().is_some() {
            bail!(
                Invalid,
                "smtp:// would send its password in the clear: use smtps:// or smtp+starttls://"
            );
        }
        Ok(Self {
            url,
            from: address(config.mail_from.as_deref().unwrap_or(DEFAULT_SENDER))?.into(),
        })
    }

    async fn send(&self, message: Message<'_>) -> mail_send::Result<()> {
        let (url, scheme) = (&self.url, self.url.scheme());
        let port = url.port().unwrap_or(match scheme {
            "smtp" => 25,
            "smtps" => 465,
            _ => 587,
        });
        let client = SmtpClientBuilder::new(url.host_str().unwrap_or_default().to_owned(), port);
        let mut client = client.implicit_tls(scheme == "smtps").timeout(TIMEOUT);
        if let Some(password) = url.password() {
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            client = client.credentials((decoded(url.username()), decoded(password)));
        }
        match scheme {
            "smtp" => client.connect_plain().await?.send(message).await,
            _ => client.connect().await?.send(message).await,
        }
    }
}

/// The address in `a@b` or `Name <a@b>`. It goes into SMTP commands, so it may hold no blank.
fn address(text: &str) -> Result<&str> {
    let text = text.trim();
    let bare = text
        .strip_suffix('>')
        .and_then(|text| text.rsplit_once('<'))
        .map_or(text, |(_, bare)| bare);
    let is_part = |part: &str| {
        !part.is_empty() && part.chars().all(|ch| ch.is_ascii_graphic() && !"<>@,;\"".contains(ch))
    };
    match bare.split_once('@') {
        Some((name, host)) if is_part(name) && is_part(host) => Ok(bare),
        _ => Err(error!(Invalid, "{text:?} is not an e-mail address")),
    }
}

fn header(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(super) async fn run(context: &Context<'_>) -> Result<Outcome> {
    let mailer = Mailer::new(&context.attempt.scheduler.jobs.config)?;
    let text = |name: &str| context.body.text_of(name).unwrap_or_default();
    let listed = |name: &str| {
        text(name).split(',').map(str::trim).filter(|item| !item.is_empty()).collect::<Vec<_>>()
    };
    let addresses = |name: &str| listed(name).into_iter().map(address).collect::<Result<Vec<_>>>();
    let (to, cc, bcc) = (addresses("to")?, addresses("cc")?, addresses("bcc")?);
    if to.is_empty() {
        bail!(Invalid, "<to> names nobody");
    }
    let mut message = MessageBuilder::new()
        .from(mailer.from.as_str())
        .to(to.clone())
        .subject(header(text("subject")));
    if !cc.is_empty() {
        message = message.cc(cc.clone());
    }
    message = match text("content_type").split(';').next().unwrap_or_default().trim() {
        "" | "text/plain" => message.text_body(text("body")),
        "text/html" => message.html_body(text("body")),
        other => bail!(Unsupported, "the content type {other:?} is not supported"),
    };
    for path in listed("attachment") {
        let (name, bytes) = (
            path.rsplit('/').next().unwrap_or(path),
            context.account.bytes(&context.path(path)).await?,
        );
        message = message.attachment("application/octet-stream", header(name), bytes);
    }
    let message =
        Message::new(mailer.from.as_str(), [to, cc, bcc].concat(), message.write_to_vec()?);
    context.go_outside().await?;
    mailer.send(message).await.map_err(|why| error!(Io, "the e-mail was not sent: {why}"))?;
    Ok(Outcome::default())
}
