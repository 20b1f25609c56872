//! Which warehouse a command works on, and how it gets there.

use std::env;
use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use skep_engine::Engine;
use skep_model::{ADMIN, Error, ErrorKind, Result, bail, error};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use url::Url;

use crate::admin_password;
use crate::data_folder::Record;
use crate::net::tls::{self, Certificate};

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The data folder [default: $SKEP_URL, then $SKEP_DATA, then ~/.skep]
    #[arg(long, value_name = "DIR", conflicts_with = "url")]
    data: Option<PathBuf>,
    /// A server's HTTP port, such as https://host:8888
    #[arg(long)]
    url: Option<String>,
    /// The certificates to trust for an https URL, in PEM form [default: the system's]
    #[arg(long, value_name = "FILE", env = "SKEP_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// Who to log in as; the password is $SKEP_PASSWORD, or is asked for
    #[arg(long, env = "SKEP_USER", default_value = ADMIN)]
    user: String,
}

pub enum Target {
    /// No server has the data folder open, so this process opens it.
    Local {
        engine: Engine,
        user: String,
    },
    Remote(Remote),
}

/// A server's `/api/v1`.
#[derive(Clone)]
pub struct Remote {
    http: reqwest::Client,
    url: Url,
    pub user: String,
    password: String,
    /// The server's data folder, if the command found the server through it.
    pub data: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn default_data_folder() -> Result<PathBuf> {
    (variable("SKEP_DATA").map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".skep")))
        .ok_or_else(|| error!(Invalid, "there is no home folder: give --data"))
}

impl TargetArgs {
    /// Takes a URL that an old tool's own option gives, unless `--data` or `--url` is given.
    pub fn or_url(self, url: Option<String>) -> Self {
        Self { url: self.url.or(url.filter(|_| self.data.is_none())), ..self }
    }

    pub async fn connect(self) -> Result<Target> {
        let Self { data, url, ca_file, user } = self;
        if let Some(url) = url.or_else(|| variable("SKEP_URL").filter(|_| data.is_none())) {
            let trusted = ca_file.as_deref().map(tls::read_certificates).transpose()?;
            return Remote::log_in(&url, trusted, user, None).await.map(Target::Remote);
        }
        let data = data.map_or_else(default_data_folder, Ok)?;
        if let Some(Record { addresses, certificate }) = Record::read(&data)? {
            let scheme = if certificate.is_some() { "https" } else { "http" };
            let url = format!("{scheme}://{}", addresses.http);
            let trusted =
                certificate.map(|text| vec![hex::decode(text).unwrap_or_default().into()]);
            return Remote::log_in(&url, trusted, user, Some(data)).await.map(Target::Remote);
        }
        let extensions = super::extensions(<_>::default(), None)?;
        let engine = Engine::open(skep_engine::Config::new(data), extensions).await?;
        Ok(Target::Local { engine, user })
    }
}

impl Remote {
    async fn log_in(
        url: &str,
        trusted: Option<Vec<Certificate>>,
        user: String,
        data: Option<PathBuf>,
    ) -> Result<Self> {
        let url = match Url::parse(url) {
            Ok(url) if url.password().is_some() || !url.username().is_empty() => {
                bail!(Invalid, "a URL cannot hold a login: use --user and SKEP_PASSWORD")
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => bail!(Invalid, "{url} is not the URL of an HTTP port, such as http://host:8888"),
        };
        let password = match &data {
            Some(data) if user == ADMIN => Some(admin_password(data)?),
            _ => variable("SKEP_PASSWORD"),
        };
        let may_ask = password.is_none() && stdin().is_terminal();
        // A proxy, or the target of a redirect, would see the password.
        let http = reqwest::Client::builder().no_proxy().redirect(Policy::none());
        let http = match trusted {
            Some(trusted) => http.tls_backend_preconfigured(tls::trusting(trusted)?),
            None if url.scheme() == "https" => http,
            // Reading the system's certificates takes longer than most statements.
            None => http.tls_certs_only([]),
        };
        let http = http.build().map_err(connection_error)?;
        // Asked without the password, so that a server that wants TLS is not sent it in the clear.
        if url.scheme() == "http" && data.is_none() {
            let answer = http.request(Method::OPTIONS, url.clone()).send().await;
            if answer.map_err(connection_error)?.status() == StatusCode::UPGRADE_REQUIRED {
                bail!(Authentication, "{} takes logins over TLS only: use https", url.authority());
            }
        }
        let mut remote = Self { http, url, user, password: password.unwrap_or_default(), data };
        if may_ask {
            let probe = Self::send(remote.request(Method::GET, "user")).await;
            if probe.is_err_and(|error| error.kind == ErrorKind::Authentication) {
                let prompt = format!("Password for {}: ", remote.user);
                remote.password = rpassword::prompt_password(prompt)?;
            }
        }
        Ok(remote)
    }

    /// A request for a path under `/api/v1/`, with the login.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_at(method, &format!("/api/v1/{path}"))
    }

    /// A request for any path of the HTTP port, with the login.
    pub fn request_at(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url.as_str().trim_end_matches('/'));
        self.http.request(method, url).basic_auth(&self.user, Some(&self.password))
    }

    /// Sends a request, and turns a failure back into the server's own error.
    pub async fn send(request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(connection_error)?;
        let (status, url) = (response.status(), response.url().clone());
        if status.is_success() {
            return Ok(response);
        }
        Err(response.json().await.unwrap_or_else(|_| error!(Io, "{url} answered {status}")))
    }

    /// An answer that has a JSON value on each line.
    pub fn lines<T: serde::de::DeserializeOwned>(
        response: Response,
    ) -> impl Stream<Item = Result<T>> {
        let bytes = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        FramedRead::new(bytes, LinesCodec::new()).map(|line| {
            let line = line.map_err(|_| error!(Io, "the connection to the server was lost"))?;
            serde_json::from_str(&line)
                .map_err(|cause| error!(Io, "the server's answer is not understood: {cause}"))
        })
    }

    /// Sends a request whose answer is JSON.
    pub async fn json<T: serde::de::DeserializeOwned>(request: RequestBuilder) -> Result<T> {
        Self::send(request).await?.json().await.map_err(connection_error)
    }
}

pub fn connection_error(error: reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    let root = causes.last().map(ToString::to_string).unwrap_or_default();
    let server = error.url().map_or("the server", Url::authority);
    let failure = error!(Io, "the connection to {server} failed: {root}");
    if root.contains("certificate") {
        return failure.with_hint("name the certificate to trust with --ca-file or SKEP_CA_FILE");
    }
    failure
}
