//! A real HDFS, over its [REST API](https://hadoop.apache.org/docs/stable/hadoop-project-dist/hadoop-hdfs/WebHDFS.html).

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Body, Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skep_model::{Error, ErrorKind, Result, bail, error};

use super::{CONNECT_TIMEOUT, Object, SILENCE, Store, java_exception, root_cause, variable};
use crate::ByteStream;
use crate::settings::Settings;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'=');

pub(super) struct Cluster {
    http: Client,
    base: String,
    user: Option<String>,
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    path_suffix: String,
    r#type: String,
    length: u64,
    modification_time: i64,
    owner: String,
    group: String,
    permission: String,
}

impl From<Status> for Object {
    fn from(status: Status) -> Self {
        let mode = u16::from_str_radix(&status.permission, 8).ok();
        Self {
            name: status.path_suffix,
            is_directory: status.r#type == "DIRECTORY",
            size: status.length,
            modified: status.modification_time,
            tag: status.modification_time.to_string(),
            access: mode.map(|mode| (status.owner, status.group, mode)),
        }
    }
}

/// A request's URL holds its token, so that is left out.
fn failure(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let ours = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source())
        .find_map(|cause| cause.downcast_ref::<Error>().cloned());
    ours.unwrap_or_else(|| error!(Io, "a request to WebHDFS failed: {}", root_cause(&error)))
}

impl Cluster {
    pub fn open(scheme: &str, host: &str, settings: &Settings) -> Result<Self> {
        let settings = settings.webhdfs.get(host).cloned().unwrap_or_default();
        let http = Client::builder().no_proxy().redirect(Policy::none());
        let (http, protocol, port) = match scheme {
            "swebhdfs" => (http, "https", 9871),
            _ => (http.tls_certs_only([]), "http", 9870),
        };
        let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let port = if has_port { String::new() } else { format!(":{port}") };
        let user = settings.user.or(variable("HADOOP_USER_NAME")).or(variable("USER"));
        Ok(Self {
            http: http.connect_timeout(CONNECT_TIMEOUT).build().map_err(failure)?,
            base: format!("{protocol}://{host}{port}/webhdfs/v1"),
            user: user.filter(|_| settings.token.is_none()),
            token: settings.token.map(|token| token.0),
        })
    }

    fn request(&self, method: Method, operation: &str, path: &str) -> RequestBuilder {
        let url = format!("{}{}", self.base, utf8_percent_encode(path, ESCAPED));
        let request = self.http.request(method, url).header(CONTENT_LENGTH, 0).timeout(SILENCE);
        let login = [("user.name", &self.user), ("delegation", &self.token)];
        request.query(&[("op", operation)]).query(&login)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(failure)?;
        let status = response.status();
        if status.is_success() || status == StatusCode::TEMPORARY_REDIRECT {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        let [class, message] = ["exception", "message"].map(|key| &body["RemoteException"][key]);
        let Some(class) = class.as_str() else { bail!(Io, "WebHDFS answered {status}") };
        let message = message.as_str().unwrap_or(class);
        let hidden = self.token.as_ref().map(|token| message.replace(token, "***"));
        Err(java_exception(class, hidden.as_deref().unwrap_or(message)))
    }

    /// The part of an answer at a JSON pointer, unless there is no such file.
    async fn get<T: DeserializeOwned>(&self, op: &str, path: &str, at: &str) -> Result<Option<T>> {
        let mut answer: Value = match self.send(self.request(Method::GET, op, path)).await {
            Err(e) if e.kind == ErrorKind::NotFound => return Ok(None),
            other => other?.json().await.map_err(failure)?,
        };
        serde_json::from_value(answer.pointer_mut(at).map(Value::take).unwrap_or_default())
            .map(Some)
            .map_err(|cause| error!(Io, "an unreadable answer from WebHDFS: {cause}"))
    }
}

/// The data node that a name node sends a request on to.
fn redirection(response: &Response) -> Option<&str> {
    response.headers().get(LOCATION)?.to_str().ok().filter(|_| response.status().is_redirection())
}

#[async_trait]
impl Store for Cluster {
    async fn status(&self, path: &str) -> Result<Option<Object>> {
        Ok(self.get::<Status>("GETFILESTATUS", path, "/FileStatus").await?.map(Object::from))
    }

    async fn list(&self, directory: &str) -> Result<Vec<Object>> {
        let found = self.get::<Vec<Status>>("LISTSTATUS", directory, "/FileStatuses/FileStatus");
        let found = found.await?.into_iter().flatten();
        // A file lists itself, with no name.
        Ok(found.map(Object::from).filter(|object| !object.name.is_empty()).collect())
    }

    async fn read(&self, path: &str, range: Range<u64>) -> Result<Option<(Bytes, String)>> {
        let read = async {
            let part = [("offset", range.start), ("length", range.end - range.start)];
            let mut response =
                self.send(self.request(Method::GET, "OPEN", path).query(&part)).await?;
            if let Some(node) = redirection(&response) {
                response = self.send(self.http.get(node).timeout(SILENCE)).await?;
            }
            response.bytes().await.map_err(failure)
        };
        match read.await {
            Err(e) if e.kind == ErrorKind::NotFound => Ok(None),
            Err(e) => Err(e),
            Ok(bytes) => Ok(self.status(path).await?.map(|status| (bytes, status.tag))),
        }
    }

    async fn write(&self, path: &str, bytes: ByteStream) -> Result<()> {
        let create = self.request(Method::PUT, "CREATE", path);
        let response =
            self.send(create.query(&[("overwrite", "true"), ("permission", "644")])).await?;
        let node =
            redirection(&response).ok_or_else(|| error!(Io, "WebHDFS named no data node"))?;
        let upload = self.http.put(node).header(CONTENT_TYPE, "application/octet-stream");
        match self.send(upload.body(Body::wrap_stream(bytes))).await?.status() {
            status if status.is_success() => Ok(()),
            status => bail!(Io, "a data node answered {status}"),
        }
    }

    async fn mkdir(&self, directory: &str) -> Result<()> {
        self.send(self.request(Method::PUT, "MKDIRS", directory)).await.map(drop)
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let options = [("destination", to), ("renameoptions", "OVERWRITE")];
        let response = self.send(self.request(Method::PUT, "RENAME", from).query(&options)).await?;
        // A server that ignores the option answers as it does to a plain rename.
        if response.json::<Value>().await.is_ok_and(|answer| answer["boolean"] == false) {
            bail!(Io, "WebHDFS refused to move {from} here");
        }
        Ok(())
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.send(self.request(Method::DELETE, "DELETE", path)).await.map(drop)
    }
}
