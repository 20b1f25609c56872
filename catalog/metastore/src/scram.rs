//! SCRAM-SHA-256 (RFC 5802 and RFC 7677): how passwords are stored, and PostgreSQL's login.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub const MECHANISM: &str = "SCRAM-SHA-256";
/// PostgreSQL's default, which its clients all accept.
const ITERATIONS: u32 = 4096;

pub type Key = [u8; 32];

pub fn hmac(key: &[u8], message: &[u8]) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

/// Checks a password, and is of no use for logging in. Prints as PostgreSQL stores it.
#[derive(Clone, Debug, PartialEq)]
pub struct Verifier {
    iterations: u32,
    salt: Vec<u8>,
    stored_key: Key,
    server_key: Key,
}

impl Verifier {
    pub fn new(password: &str) -> Self {
        Self::derive(password, &rand::random::<[u8; 16]>(), ITERATIONS)
    }

    /// Stands in for an unknown user, so that a failed login does not tell who exists.
    pub fn unmatchable(seed: Key) -> Self {
        Self {
            iterations: ITERATIONS,
            salt: seed[..16].to_vec(),
            stored_key: rand::random(),
            server_key: rand::random(),
        }
    }

    fn derive(password: &str, salt: &[u8], iterations: u32) -> Self {
        // As PostgreSQL's clients do, a password that SASLprep refuses is taken as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut salted = Key::default();
        pbkdf2::pbkdf2_hmac::<Sha256>(password.as_bytes(), salt, iterations, &mut salted);
        Self {
            iterations,
            salt: salt.to_vec(),
            stored_key: Sha256::digest(hmac(&salted, b"Client Key")).into(),
            server_key: hmac(&salted, b"Server Key"),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (cost, keys) = text.strip_prefix(MECHANISM)?.strip_prefix('$')?.split_once('$')?;
        let (iterations, salt) = cost.split_once(':')?;
        let (stored_key, server_key) = keys.split_once(':')?;
        Some(Self {
            iterations: iterations.parse().ok().filter(|count| *count > 0)?,
            salt: BASE64.decode(salt).ok()?,
            stored_key: decode_key(stored_key)?,
            server_key: decode_key(server_key)?,
        })
    }

    /// Slow by design.
    pub fn matches(&self, password: &str) -> bool {
        Self::derive(password, &self.salt, self.iterations)
            .stored_key
            .ct_eq(&self.stored_key)
            .into()
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [salt, stored, server] =
            [&self.salt[..], &self.stored_key, &self.server_key].map(|part| BASE64.encode(part));
        write!(f, "{MECHANISM}${}:{salt}${stored}:{server}", self.iterations)
    }
}

fn decode_key(text: &str) -> Option<Key> {
    BASE64.decode(text).ok()?.try_into().ok()
}

/// The server's side of one login.
pub struct Exchange {
    verifier: Verifier,
    client_first_bare: String,
    /// How the client's last message must begin.
    expected_final: String,
    pub server_first: String,
}

impl Exchange {
    /// `None` if the message is malformed or demands channel binding.
    pub fn start(verifier: Verifier, client_first: &str, server_nonce: &str) -> Option<Self> {
        let (header, bare) = client_first.split_at_checked(3)?;
        if header != "n,," && header != "y,," {
            return None;
        }
        let client_nonce = bare.strip_prefix("n=")?.split(',').nth(1)?.strip_prefix("r=")?;
        let nonce = format!("{client_nonce}{server_nonce}");
        let salt = BASE64.encode(&verifier.salt);
        Some(Self {
            client_first_bare: bare.into(),
            expected_final: format!("c={},r={nonce}", BASE64.encode(header)),
            server_first: format!("r={nonce},s={salt},i={}", verifier.iterations),
            verifier,
        })
    }

    /// The server's last message, if the client has proved that it knows the password.
    pub fn finish(self, client_final: &str) -> Option<String> {
        let (without_proof, proof) = client_final.rsplit_once(",p=")?;
        if without_proof != self.expected_final {
            return None;
        }
        let transcript = [&self.client_first_bare, &self.server_first, without_proof].join(",");
        let signature = hmac(&self.verifier.stored_key, transcript.as_bytes());
        let proof = decode_key(proof)?;
        let client_key: Key = std::array::from_fn(|i| proof[i] ^ signature[i]);
        let proved = Sha256::digest(client_key)[..].ct_eq(&self.verifier.stored_key);
        let server_signature = hmac(&self.verifier.server_key, transcript.as_bytes());
        bool::from(proved).then(|| format!("v={}", BASE64.encode(server_signature)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example in section 3 of RFC 7677.
    fn example(password: &str) -> Option<String> {
        let salt = BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let verifier = Verifier::derive(password, &salt, 4096);
        let nonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        Exchange::start(verifier, "n,,n=user,r=rOprNGfwEbeRWgbNEkqO", nonce)?.finish(&format!(
            "c=biws,r=rOprNGfwEbeRWgbNEkqO{nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
        ))
    }

    #[test]
    fn follows_the_standard() {
        assert_eq!(example("pencil").unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert_eq!(example("crayon"), None);
    }

    #[test]
    fn a_stored_verifier_matches_its_password_alone() {
        let verifier = Verifier::parse(&Verifier::new("pässword").to_string()).unwrap();
        assert!(verifier.matches("pässword"));
        assert!(!verifier.matches(""));
    }
}
