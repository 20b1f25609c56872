//! Signed cookies, which spare an HTTP client a login for each request.
//!
//! The fields are those that Hadoop's clients expect to parse. The signature also covers the
//! user's stored password, so a cookie ends when that is changed or the user is dropped.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use skep_metastore::scram::hmac;
use skep_model::Result;
use subtle::ConstantTimeEq;
use url::form_urlencoded;

use super::{Authenticator, User};
use crate::net::Peer;

/// Also how long Skep may take to notice a change in a directory or a realm.
pub const COOKIE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum Scheme {
    Password,
    Kerberos,
}

impl Authenticator {
    pub fn cookie(&self, user: &User, scheme: Scheme) -> String {
        let scheme = match scheme {
            Scheme::Password => "simple",
            Scheme::Kerberos => "kerberos",
        };
        let expiry = (Utc::now() + COOKIE_LIFETIME).timestamp_millis().to_string();
        let fields = [("u", &*user.name), ("p", &user.name), ("t", scheme), ("e", &expiry)];
        let fields = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        format!("{fields}&s={}", self.sign(&fields, &user.stamp))
    }

    /// `None` if the cookie is not one of this process's, or has ended.
    pub async fn log_in_by_cookie(&self, peer: &Arc<Peer>, cookie: &str) -> Result<Option<User>> {
        let (fields, signature) = cookie.rsplit_once("&s=").unwrap_or_default();
        let field = |name| form_urlencoded::parse(fields.as_bytes()).find(|pair| pair.0 == name);
        let expiry = field("e").and_then(|(_, expiry)| expiry.parse().ok());
        let is_fresh = expiry > Some(Utc::now().timestamp_millis());
        let Some((_, name)) = field("u").filter(|_| is_fresh) else { return Ok(None) };
        let user = User::new(peer, &name, self.stored(&name).await?.as_ref());
        if self.sign(fields, &user.stamp).as_bytes().ct_ne(signature.as_bytes()).into() {
            return Ok(None);
        }
        self.admit(peer, user, "cookie").map(Some)
    }

    fn sign(&self, fields: &str, stamp: &str) -> String {
        hex::encode(hmac(&self.keys.cookies, format!("{stamp}\0{fields}").as_bytes()))
    }
}
