//! The one login of the HTTP port: Basic, SPNEGO (RFC 4559), a cookie from either, or under
//! `--auth trust` Hadoop's `user.name`.
//!
//! It runs before any of the body is read. Handlers in this crate take an `Extension<User>`.
//! Extensions' handlers take an `Extension<skep_extension::Caller>`, which names the same user.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use skep_extension::Caller;
use skep_model::{ErrorKind, Result, bail, error};

use super::ApiError;
use crate::auth::{Authenticator, COOKIE_LIFETIME, Scheme, User};
use crate::net::Peer;
use crate::server::Service;
use crate::{AuthMode, hs2};

/// A request's user, and what the response must tell the client about it.
struct Login {
    user: User,
    /// How the user proved it, if that has earned a new cookie.
    scheme: Option<Scheme>,
    /// The token by which the server proves itself in turn.
    reply: Vec<u8>,
}

pub async fn require(
    State(service): State<Arc<Service>>,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Response {
    if let Err(error) = peer.check_encryption() {
        return (StatusCode::UPGRADE_REQUIRED, ApiError(error)).into_response();
    }
    let authenticator = &service.authenticator;
    let (mut request, body) = request.into_parts();
    let headers = match admit(authenticator, &peer, &mut request).await {
        Ok(headers) => headers,
        Err(error) if error.kind == ErrorKind::Authentication => {
            // Hadoop's clients read only the last challenge.
            let mut schemes = vec![r#"Basic realm="Skep", charset="UTF-8""#];
            schemes.extend(authenticator.kerberos().map(|_| "Negotiate"));
            let challenges = schemes.into_iter().map(|scheme| (header::WWW_AUTHENTICATE, scheme));
            return (AppendHeaders(challenges), ApiError(error)).into_response();
        }
        Err(error) => return ApiError(error).into_response(),
    };
    let response = match request.method {
        // Hadoop's clients send this to any path, for the cookie alone.
        Method::OPTIONS => StatusCode::OK.into_response(),
        _ => next.run(Request::from_parts(request, body)).await,
    };
    (AppendHeaders(headers), response).into_response()
}

/// Adds the user to the request, and gives the headers for its response.
async fn admit(
    authenticator: &Authenticator,
    peer: &Arc<Peer>,
    request: &mut Parts,
) -> Result<Vec<(HeaderName, String)>> {
    refuse_other_sites(request)?;
    let Login { mut user, scheme, reply } = log_in(authenticator, peer, request).await?;
    let mut headers = Vec::new();
    if let Some(scheme) = scheme {
        let value = authenticator.cookie(&user, scheme);
        headers.push((header::SET_COOKIE, set_cookie(request, peer, &value)));
    }
    if !reply.is_empty() {
        headers.push((header::WWW_AUTHENTICATE, format!("Negotiate {}", BASE64.encode(reply))));
    }
    if let Some(name) = parameter(request, "doAs") {
        user = authenticator.act_as(&user, &name).await?;
    }
    request.extensions.insert(Caller(user.name.clone()));
    request.extensions.insert(user);
    Ok(headers)
}

async fn log_in(authenticator: &Authenticator, peer: &Arc<Peer>, request: &Parts) -> Result<Login> {
    let by_password = async |name: &str, password: &str| {
        let user = authenticator.log_in(peer, name, password).await?;
        Ok(Login { user, scheme: Some(Scheme::Password), reply: Vec::new() })
    };
    // It earns no cookie, which would open more than WebHDFS.
    if request.uri.path().starts_with(super::webhdfs::PREFIX)
        && let Some(token) = parameter(request, "delegation")
    {
        let user = authenticator.log_in_by_token(peer, &token).await?;
        return Ok(Login { user, scheme: None, reply: Vec::new() });
    }
    let is_trusting = authenticator.mode == AuthMode::Trust;
    if let Some(credentials) = authorization(request, "Basic")? {
        // Python's requests, among others, sends Latin-1.
        let text = String::from_utf8(credentials)
            .unwrap_or_else(|other| other.into_bytes().into_iter().map(char::from).collect());
        let (name, password) = (text.split_once(':'))
            .ok_or_else(|| error!(Authentication, "The Basic login is not NAME:PASSWORD"))?;
        return by_password(name, password).await;
    }
    if is_trusting && let Some(name) = parameter(request, "user.name") {
        return by_password(&name, "").await;
    }
    // Before SPNEGO: some clients repeat their first token, which Kerberos takes only once.
    if let Some(cookie) = cookie(request)
        && let Some(user) = authenticator.log_in_by_cookie(peer, cookie).await?
    {
        return Ok(Login { user, scheme: None, reply: Vec::new() });
    }
    if let Some(token) = authorization(request, "Negotiate")? {
        let (user, accepted) = authenticator.log_in_by_ticket(peer, token, None).await?;
        return Ok(Login { user, scheme: Some(Scheme::Kerberos), reply: accepted.reply });
    }
    // Hadoop lets anyone look. Its clients name their user only once they have been refused.
    if is_trusting && [Method::GET, Method::HEAD].contains(&request.method) {
        return Ok(Login { scheme: None, ..by_password("", "").await? });
    }
    Err(error!(Authentication, "The request has no login").with_hint(match is_trusting {
        true => "give a user name by Basic authorization, or as user.name",
        false => "use Basic authorization; user.name counts only under --auth trust",
    }))
}

/// A browser adds its user's login to requests that any other site's page makes it send.
fn refuse_other_sites(request: &Parts) -> Result<()> {
    let is_own = match (text(request, "sec-fetch-site"), text(request, "origin")) {
        (Some(site), _) => ["same-origin", "none"].contains(&site),
        (None, Some(origin)) => origin.split_once("://").map(|url| url.1) == text(request, "host"),
        (None, None) => true,
    };
    if !is_own && !request.method.is_safe() {
        bail!(Permission, "A page of another site may not change anything here");
    }
    Ok(())
}

fn text<'a>(request: &'a Parts, header: &str) -> Option<&'a str> {
    request.headers.get(header)?.to_str().ok()
}

/// As in Hadoop, the name's case does not matter.
fn parameter(request: &Parts, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.uri.query()?.as_bytes());
    let (_, value) =
        pairs.find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_empty())?;
    Some(value.into())
}

/// The credentials, if they are of this scheme.
fn authorization(request: &Parts, scheme: &str) -> Result<Option<Vec<u8>>> {
    let words = text(request, "authorization").and_then(|value| value.split_once(' '));
    let encoded = words.filter(|(given, _)| given.eq_ignore_ascii_case(scheme));
    // Hive's JDBC driver writes `Negotiate : TOKEN`.
    (encoded.map(|(_, encoded)| BASE64.decode(encoded.trim_matches([' ', ':']))).transpose())
        .map_err(|_| error!(Authentication, "The {scheme} login is not in Base64"))
}

/// Hive's clients and Hadoop's each keep only the cookie of their own name.
fn cookie_name(request: &Parts) -> &'static str {
    if request.uri.path().starts_with(hs2::HTTP_PATH) { "hive.server2.auth" } else { "hadoop.auth" }
}

fn cookie(request: &Parts) -> Option<&str> {
    let lines = request.headers.get_all(header::COOKIE).into_iter().flat_map(HeaderValue::to_str);
    let mut pairs = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.trim() == cookie_name(request))?;
    Some(value.trim().trim_matches('"'))
}

fn set_cookie(request: &Parts, peer: &Peer, value: &str) -> String {
    let (name, seconds) = (cookie_name(request), COOKIE_LIFETIME.as_secs());
    let secure = if peer.is_encrypted() { "; Secure" } else { "" };
    format!("{name}=\"{value}\"; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
}
