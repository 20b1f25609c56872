//! A request's path and parameters.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::IntoResponse;
use percent_encoding::percent_decode_str;
use serde_json::json;
use skep_fs::dfs::{Direct, Tree};
use skep_fs::{FileStatus, FileSystem, Location};
use skep_model::error;
use url::form_urlencoded;

use super::{Answer, Exception, PREFIX, reply};
use crate::auth::User;
use crate::http::files::files_of;
use crate::net::Peer;
use crate::server::Service;

pub struct Call {
    pub service: Arc<Service>,
    /// As the user may use them.
    pub files: Direct,
    pub user: String,
    pub method: Method,
    pub path: Location,
    pub is_encrypted: bool,
    /// Such as `host:8888`, as the client wrote it.
    pub host: String,
    uri: Uri,
    /// By lower-case name. An empty value counts as none.
    parameters: HashMap<String, String>,
}

impl FromRequestParts<Arc<Service>> for Call {
    type Rejection = Exception;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Answer<Self> {
        let user = parts.extensions.get::<User>();
        let user = user.ok_or_else(|| error!(Authentication, "The request has no user"))?;
        let encoded = parts.uri.path().strip_prefix(PREFIX).unwrap_or_default();
        let names = encoded.split('/').map(|name| percent_decode_str(name).decode_utf8().ok());
        let path = location(encoded, names)?;
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let pairs = pairs.filter(|(_, value)| !value.is_empty());
        let is_encrypted = parts.extensions.get::<Arc<Peer>>().is_some_and(|it| it.is_encrypted());
        let host = parts.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        Ok(Self {
            service: service.clone(),
            files: files_of(&service.engine, user),
            user: user.name.clone(),
            method: parts.method.clone(),
            path,
            is_encrypted,
            host: host.unwrap_or("localhost").into(),
            uri: parts.uri.clone(),
            parameters: pairs.map(|(name, value)| (name.to_lowercase(), value.into())).collect(),
        })
    }
}

/// A path of the namespace from its decoded names. None may stand for anything but itself.
fn location(text: &str, names: impl Iterator<Item = Option<impl AsRef<str>>>) -> Answer<Location> {
    let invalid =
        |cause: &str| Exception::illegal(format!("Invalid path name {text:.200}: {cause}"));
    let mut path = String::new();
    for name in names {
        match name.as_ref().map(AsRef::as_ref) {
            None => return Err(invalid("it is not UTF-8")),
            Some("." | "..") => return Err(invalid("it has . or .. in it")),
            Some(name) if name.contains('/') => return Err(invalid("it has an encoded /")),
            Some(name) => path.extend(["/", name]),
        }
    }
    path.parse().map_err(|error: skep_model::Error| invalid(&error.message))
}

/// Reads a path that a parameter gives.
pub fn absolute(text: &str) -> Answer<Location> {
    if !text.starts_with('/') {
        return Err(Exception::illegal(format!("{text:.200} is not an absolute path")));
    }
    location(text, text.split('/').map(Some))
}

impl Call {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub fn required(&self, name: &str) -> Answer<&str> {
        self.text(name).ok_or_else(|| Exception::bad_parameter(name, "it is missing"))
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Answer<Option<T>> {
        let unread = |text| Exception::bad_parameter(name, format!("cannot read {text:.100}"));
        self.text(name)
            .map(|text| text.to_lowercase().parse().map_err(|_| unread(text)))
            .transpose()
    }

    pub fn flag(&self, name: &str) -> Answer<bool> {
        Ok(self.parsed(name)?.unwrap_or(false))
    }

    pub fn permission(&self) -> Answer<Option<u16>> {
        let read = |text| {
            let mode = u16::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o1777);
            mode.ok_or_else(|| Exception::bad_parameter("permission", "it is not from 0 to 1777"))
        };
        self.text("permission").map(read).transpose()
    }

    pub fn fs(&self) -> &FileSystem {
        self.service.engine.file_system()
    }

    pub fn home(&self) -> Location {
        Location::home(&self.user)
    }

    pub fn trash(&self) -> Location {
        Location::trash(&self.user)
    }

    pub fn url(&self) -> String {
        let scheme = if self.is_encrypted { "https" } else { "http" };
        format!("{scheme}://{}{}", self.host, self.uri.path())
    }

    /// Clients look for the words of this error.
    pub async fn status(&self) -> Answer<FileStatus> {
        let missing = || error!(NotFound, "File does not exist: {}", self.path.path());
        Ok(self.files.status(&self.path).await?.ok_or_else(missing)?)
    }

    pub async fn file(&self) -> Answer<FileStatus> {
        let status = self.status().await?;
        if status.is_directory() {
            return Err(error!(NotFound, "Path is not a file: {}", self.path.path()).into());
        }
        Ok(status)
    }

    /// Whether this is the second step, which carries the bytes.
    pub fn is_redirected(&self) -> Answer<bool> {
        self.flag("data")
    }

    pub fn redirect(&self) -> Answer {
        // Hadoop's client finds `offset` by its name, so the rest is passed on as it came.
        let pairs = self.uri.query().unwrap_or_default().split('&');
        let pairs = pairs.filter(|pair| !pair.to_lowercase().starts_with("data="));
        let query: Vec<_> = pairs.chain(["data=true"]).collect();
        let location = format!("{}?{}", self.url(), query.join("&"));
        if self.flag("noredirect")? {
            return reply(json!({"Location": location}));
        }
        Ok((StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, location)]).into_response())
    }
}
