//! `storage.toml` in the data folder, which every process that opens the folder reads.

use std::collections::BTreeMap;
use std::fs;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::Path;

use bytesize::ByteSize;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use skep_model::{Result, error};

use crate::disk::{AtPath, if_found};

pub(crate) const SETTINGS_FILE: &str = "storage.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Settings {
    pub block_size: Option<Size>,
    pub replication: Option<NonZeroU16>,
    /// What blocks leave free on a local volume.
    pub reserved_space: Option<Size>,
    /// In seconds, where 0 is never.
    pub checkpoint_interval: Option<u64>,
    pub scrub_interval: Option<NonZeroU64>,
    /// Bytes a second.
    pub scrub_rate: Option<Size>,
    pub s3: S3Settings,
    /// By `host:port`.
    pub webhdfs: BTreeMap<String, WebHdfsSettings>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct S3Settings {
    pub endpoint: Option<Secret>,
    pub region: Option<String>,
    pub access_key: Option<Secret>,
    pub secret_key: Option<Secret>,
    pub session_token: Option<Secret>,
    pub credentials: Option<CredentialSource>,
    /// Each replaces all of the above for one bucket.
    pub buckets: BTreeMap<String, S3Settings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CredentialSource {
    Anonymous,
    /// The metadata service of the machine or container.
    InstanceMetadata,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebHdfsSettings {
    pub user: Option<String>,
    pub token: Option<Secret>,
}

/// Text that no message quotes.
#[derive(Clone)]
pub(crate) struct Secret(pub String);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(Self).map_err(|_| D::Error::custom("expected quoted text"))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let size = match toml::Value::deserialize(input)? {
            toml::Value::Integer(bytes) => bytes.try_into().ok(),
            other => other.as_str().and_then(|text| text.parse().ok()).map(|ByteSize(size)| size),
        };
        let size = size.filter(|&size| size > 0).map(Self);
        size.ok_or_else(|| D::Error::custom("expected a size above 0, such as \"64MiB\""))
    }
}

impl Settings {
    pub fn read(data: &Path) -> Result<Self> {
        let path = data.join(SETTINGS_FILE);
        let text = if_found(fs::read_to_string(&path)).at(&path)?;
        Self::parse(&text.unwrap_or_default()).map_err(|e| e.context(path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        // The parser's own report would show the line, which may hold a key.
        toml::from_str(text).map_err(|cause| {
            let before = &text.as_bytes()[..cause.span().map_or(0, |span| span.start)];
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            error!(Invalid, "line {line}: {}", cause.message())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_is_read() {
        let settings = Settings::parse("\u{feff}block-size = '1 MiB'\r\n\r\nreplication = 2\r\n");
        let settings = settings.unwrap();
        assert_eq!(settings.block_size.unwrap().0, 1 << 20);
        assert_eq!(settings.replication.unwrap().get(), 2);
    }

    #[test]
    fn a_mistake_is_placed_but_not_quoted() {
        for line in [
            "secret-key = 73519",
            "secret-key = 'a73519",
            "secret-key = a73519",
            "secret_key = '73519'",
            "endpoint = 73519",
        ] {
            let message = Settings::parse(&format!("[s3]\n{line}")).err().unwrap().message;
            assert!(message.starts_with("line 2: ") && !message.contains("73519"), "{message}");
        }
    }
}
