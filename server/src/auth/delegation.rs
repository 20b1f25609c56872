//! Hadoop's delegation tokens, by which a job reaches WebHDFS as its user without their password.
//!
//! The metastore keeps only a hash of each token's secret. Like a cookie, a token ends when its
//! user's password is changed or the user is dropped.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use skep_formats::varint::{put_hadoop, put_text, take_text};
use skep_metastore::scram::hmac;
use skep_metastore::{Snapshot, User as StoredUser, now};
use skep_model::{Error, Result, bail, error};

use super::{Authenticator, User};
use crate::net::Peer;

/// Hadoop's own periods, in milliseconds.
const RENEWED_FOR: i64 = 24 * 3600 * 1000;
const LIFETIME: i64 = 7 * RENEWED_FOR;
const MAX_TOKENS_PER_USER: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Issued {
    renewer: String,
    issued: i64,
    expires: i64,
}

struct Token {
    owner: String,
    secret: Vec<u8>,
}

impl Token {
    /// Hadoop's clients write the token's last two fields afresh.
    fn decode(text: &str) -> Option<Self> {
        let bytes = BASE64.decode(text.trim_end_matches('=')).ok()?;
        let fields = &mut &bytes[..];
        let (identifier, secret) = (take_text(fields)?, take_text(fields)?.to_vec());
        let owner = str::from_utf8(take_text(&mut identifier.get(1..)?)?).ok()?.to_owned();
        Some(Self { owner, secret })
    }

    /// As Hadoop's `Token` and `AbstractDelegationTokenIdentifier` write themselves.
    fn encode(&self, Issued { renewer, issued, .. }: &Issued, kind: &str) -> String {
        let (mut identifier, mut bytes) = (vec![0], Vec::new());
        for name in [&self.owner, renewer, ""] {
            put_text(name.as_bytes(), &mut identifier);
        }
        [*issued, issued + LIFETIME, 0, 0].into_iter().for_each(|n| put_hadoop(n, &mut identifier));
        for field in [&identifier[..], &self.secret, kind.as_bytes(), b""] {
            put_text(field, &mut bytes);
        }
        BASE64.encode(bytes)
    }

    fn namespace(&self) -> String {
        format!("delegation-tokens/{}", self.owner)
    }

    async fn key(&self, snapshot: &Snapshot) -> Result<String> {
        let stamp = User::stamp(snapshot.user(&self.owner).await?.as_ref());
        Ok(hex::encode(hmac(&self.secret, stamp.as_bytes())))
    }

    /// A token that is in force, and the key of its record.
    async fn find(text: &str, snapshot: &Snapshot) -> Result<(Self, String, Issued)> {
        let token = Self::decode(text).ok_or_else(invalid)?;
        let key = token.key(snapshot).await?;
        let issued: Option<Issued> = snapshot.record(&token.namespace(), &key).await?;
        Ok((token, key, issued.filter(|it| it.expires > now()).ok_or_else(invalid)?))
    }
}

fn invalid() -> Error {
    error!(Authentication, "The delegation token is unknown, has expired or was cancelled")
}

impl Authenticator {
    pub async fn issue_token(&self, owner: &str, renewer: &str, kind: &str) -> Result<String> {
        StoredUser::check_name(renewer)?;
        let token = Token { owner: owner.into(), secret: rand::random::<[u8; 32]>().into() };
        let (transaction, namespace) = (self.engine.metastore().begin().await?, token.namespace());
        let mut held = transaction.records::<Issued>(&namespace).await?;
        for (key, _) in
            held.extract_if(.., |(_, issued)| issued.expires <= now()).collect::<Vec<_>>()
        {
            transaction.delete_record(&namespace, &key).await?;
        }
        if held.len() >= MAX_TOKENS_PER_USER {
            bail!(Busy, "{owner} has {MAX_TOKENS_PER_USER} delegation tokens: cancel some");
        }
        let issued =
            Issued { renewer: renewer.into(), issued: now(), expires: now() + RENEWED_FOR };
        transaction.put_record(&namespace, &token.key(&transaction).await?, &issued).await?;
        transaction.commit().await.map(|()| token.encode(&issued, kind))
    }

    /// Tells when the token will now expire.
    pub async fn renew_token(&self, user: &str, text: &str) -> Result<i64> {
        let transaction = self.engine.metastore().begin().await?;
        let (token, key, mut issued) = Token::find(text, &transaction).await?;
        if issued.renewer != user {
            bail!(Permission, "{user} tries to renew a token whose renewer is {}", issued.renewer);
        }
        issued.expires = (now() + RENEWED_FOR).min(issued.issued + LIFETIME);
        transaction.put_record(&token.namespace(), &key, &issued).await?;
        transaction.commit().await.map(|()| issued.expires)
    }

    pub async fn cancel_token(&self, user: &str, text: &str) -> Result<()> {
        let transaction = self.engine.metastore().begin().await?;
        let (token, key, issued) = Token::find(text, &transaction).await?;
        if issued.renewer != user && token.owner != user {
            bail!(Permission, "{user} is not authorized to cancel the token");
        }
        transaction.delete_record(&token.namespace(), &key).await?;
        transaction.commit().await
    }

    pub async fn log_in_by_token(&self, peer: &Arc<Peer>, text: &str) -> Result<User> {
        let found = Token::find(text, &self.engine.metastore().snapshot().await?).await;
        let (Token { owner, .. }, ..) = found.map_err(|e| self.refuse(peer, "", "token", e))?;
        self.admit(peer, User::new(peer, &owner, self.stored(&owner).await?.as_ref()), "token")
    }
}
