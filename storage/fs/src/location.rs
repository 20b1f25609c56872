//! Where a file or directory is: in the warehouse's namespace, or outside it on this machine or
//! in a remote store.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_metastore::split_path;
use skep_model::{Result, bail, error};

use crate::outside::real_path;

/// HDFS's own limit.
const MAX_PATH_BYTES: usize = 8000;

/// An absolute, normal path. It prints as a URL, such as `hdfs:///p`, which parses back to it.
/// As in Hadoop, the text is literal: `%20` is three characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Location {
    system: System,
    path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum System {
    Warehouse,
    Local,
    /// A scheme and an authority, such as `s3a://bucket`.
    Remote(Arc<str>),
}

/// Whether tables ignore a file or directory of this name.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

impl Location {
    /// A path in the namespace, taken from its root.
    pub fn in_namespace(path: &str) -> Self {
        Self { system: System::Warehouse, path: "/".into() }.join(path)
    }

    /// A path of this machine, taken from its root.
    pub fn outside(path: &str) -> Self {
        Self { system: System::Local, ..Self::in_namespace(path) }
    }

    /// The directory that a user's relative paths start from.
    pub fn home(user: &str) -> Self {
        Self::in_namespace("user").join(user)
    }

    /// Reads a path or URI. `name_nodes` are the authorities that stand for this namespace.
    pub(crate) fn parse(text: &str, base: &Self, name_nodes: &[String]) -> Result<Self> {
        let location = match text.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) {
            None if text.is_empty() => bail!(Invalid, "a path cannot be empty"),
            None if text.starts_with('/') => Self::in_namespace(text),
            None => base.join(text),
            Some((scheme, rest)) => {
                let (authority, path) = match rest.strip_prefix("//") {
                    Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
                    None if rest.starts_with('/') => ("", rest),
                    None => bail!(Invalid, "{text} has a scheme, so its path must start with /"),
                };
                if authority.contains('@') || has_login(authority, path) {
                    bail!(Invalid, "a {scheme}: location cannot hold a login");
                }
                Self::from_uri(&scheme.to_ascii_lowercase(), authority, path, name_nodes)
                    .map_err(|e| e.context(text))?
            }
        };
        location.check()?;
        Ok(location)
    }

    fn from_uri(scheme: &str, authority: &str, path: &str, name_nodes: &[String]) -> Result<Self> {
        // A configured host without a port stands for all its ports.
        let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host);
        let is_ours = |node: &String| {
            let node = node.trim_start_matches("hdfs://").trim_end_matches('/');
            node.eq_ignore_ascii_case(authority) || node.eq_ignore_ascii_case(host)
        };
        match scheme {
            "hdfs" if authority.is_empty() || name_nodes.iter().any(is_ours) => {
                Ok(Self::in_namespace(path))
            }
            "hdfs" | "webhdfs" | "swebhdfs" => Self::remote(scheme, authority, path),
            "s3a" | "s3" | "s3n" => Self::remote("s3a", authority, path),
            "file" if matches!(authority, "" | "localhost") => Ok(Self::outside(path)),
            "file" => Err(error!(Invalid, "a file: location cannot name the host {authority}")
                .with_hint("write three slashes, as in file:///data")),
            _ => bail!(Unsupported, "{scheme}: locations are not supported"),
        }
    }

    fn remote(scheme: &str, authority: &str, path: &str) -> Result<Self> {
        let is_plain = |ch: char| {
            ch.is_ascii_alphanumeric()
                || "-._".contains(ch)
                || scheme != "s3a" && ":[]".contains(ch)
        };
        if authority.trim_matches('.').is_empty() || !authority.chars().all(is_plain) {
            bail!(Invalid, "{authority:?} is not the name of a host or bucket");
        }
        let address = format!("{scheme}://{}", authority.to_ascii_lowercase());
        Ok(Self { system: System::Remote(address.into()), ..Self::in_namespace(path) })
    }

    /// Reads an operator's name for a place outside the warehouse: a URL, or a local path.
    pub fn of_argument(text: &str) -> Result<Self> {
        let location = match text.contains(":/") {
            true => text.parse()?,
            false => Self::outside(&std::path::absolute(text)?.to_string_lossy()),
        };
        match location.system {
            System::Warehouse => bail!(Invalid, "{text} is in the warehouse itself"),
            System::Local => Ok(Self::outside(&real_path(location.path())?.to_string_lossy())),
            System::Remote(_) => Ok(location),
        }
    }

    /// Refuses a path that cannot be stored.
    pub(crate) fn check(&self) -> Result<()> {
        if self.path.len() > MAX_PATH_BYTES {
            bail!(Limit, "a path of {} bytes is longer than {MAX_PATH_BYTES}", self.path.len());
        }
        if self.path.contains('\0') {
            bail!(Invalid, "the path {:?} has a NUL character", self.path);
        }
        Ok(())
    }

    /// Whether this is [local](Self::is_local) or [remote](Self::is_remote), and so a place that
    /// only some users may reach.
    pub fn is_outside(&self) -> bool {
        self.system != System::Warehouse
    }

    /// Whether this is a `file://` location.
    pub fn is_local(&self) -> bool {
        self.system == System::Local
    }

    /// Whether this is on S3 or on a real HDFS.
    pub fn is_remote(&self) -> bool {
        self.remote_address().is_some()
    }

    /// Whether the two are on one file system.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.system == other.system
    }

    pub(crate) fn remote_address(&self) -> Option<&str> {
        if let System::Remote(address) = &self.system { Some(address) } else { None }
    }

    pub(crate) fn is_in_bucket(&self) -> bool {
        self.remote_address().is_some_and(|address| address.starts_with("s3a:"))
    }

    /// The path without its scheme.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The last part of the path. The root's is empty.
    pub fn name(&self) -> &str {
        split_path(&self.path).1
    }

    pub(crate) fn root(&self) -> Self {
        Self { system: self.system.clone(), path: "/".into() }
    }

    pub fn parent(&self) -> Option<Self> {
        let parent = split_path(&self.path).0;
        (!parent.is_empty()).then(|| Self { system: self.system.clone(), path: parent.into() })
    }

    /// Follows a relative path, `/` and `..` included: escape a value before making it a name.
    pub fn join(&self, relative: &str) -> Self {
        let mut path = self.path.trim_end_matches('/').to_owned();
        for part in relative.split('/') {
            match part {
                "" | "." => {}
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                name => path.extend(["/", name]),
            }
        }
        if path.is_empty() {
            path.push('/');
        }
        Self { system: self.system.clone(), path }
    }

    /// The way from `ancestor` down to this, which is empty if they are the same.
    pub fn relative_to(&self, ancestor: &Self) -> Option<&str> {
        let rest = self.path.strip_prefix(ancestor.path.trim_end_matches('/'))?;
        let rest = if rest.is_empty() { rest } else { rest.strip_prefix('/')? };
        self.is_beside(ancestor).then_some(rest)
    }

    /// Whether `other` is this or lies beneath it.
    pub fn contains(&self, other: &Self) -> bool {
        other.relative_to(self).is_some()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = match &self.system {
            System::Warehouse => "hdfs://",
            System::Local => "file://",
            System::Remote(address) => address,
        };
        write!(f, "{address}{}", self.path)
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}

impl std::str::FromStr for Location {
    type Err = skep_model::Error;

    /// Reads what a location prints as, such as the text kept in a table's definition.
    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, &Self::in_namespace("/"), &[])
    }
}

impl TryFrom<String> for Location {
    type Error = skep_model::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Whether this is `id:secret@bucket`, with a slash in the secret.
fn has_login(authority: &str, path: &str) -> bool {
    let port = authority.rsplit_once(':').map(|(_, port)| port).filter(|_| path.contains('@'));
    port.is_some_and(|port| port.parse::<u16>().is_err() && !port.ends_with(']'))
}

/// Hive's name for the `n`th file that wants the same name: `a_copy_1.gz`.
pub(crate) fn copy_name(name: &str, n: u64) -> String {
    match name.rsplit_once('.') {
        _ if n == 0 => name.to_owned(),
        Some((stem, extension)) if !stem.is_empty() => format!("{stem}_copy_{n}.{extension}"),
        _ => format!("{name}_copy_{n}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String> {
        let name_nodes = ["nn1:8020".into(), "hdfs://Cluster/".into()];
        Location::parse(text, &Location::home("ann"), &name_nodes).map(String::from)
    }

    #[test]
    fn spellings_of_a_path() {
        for (text, expected) in [
            ("/a//b/./c/../", "hdfs:///a/b"),
            ("hdfs:/a", "hdfs:///a"),
            ("HDFS:///../..", "hdfs:///"),
            ("hdfs://nn1:8020/a", "hdfs:///a"),
            ("hdfs://cluster:9000", "hdfs:///"),
            ("in/t=1:2%20", "hdfs:///user/ann/in/t=1:2%20"),
            ("file:/tmp/a b", "file:///tmp/a b"),
            ("file://localhost/tmp", "file:///tmp"),
            ("hdfs://NN1:9000/a@b/../c@d", "hdfs://nn1:9000/c@d"),
            ("S3N://bucket", "s3a://bucket/"),
            ("webhdfs://[::1]:9870/a/", "webhdfs://[::1]:9870/a"),
        ] {
            assert_eq!(parse(text).unwrap(), expected);
            assert_eq!(parse(expected).unwrap(), expected);
        }
    }

    #[test]
    fn other_file_systems_are_refused_by_name() {
        for (text, cause) in [
            ("gs://bucket/a", "gs: locations are not supported"),
            ("s3a:///a", "not the name of a host or bucket"),
            ("webhdfs://host?op=x/a", "not the name of a host or bucket"),
            ("s3a://id:hunter2@bucket/a", "cannot hold a login"),
            ("s3a://id:hunter2/x@bucket/a", "cannot hold a login"),
            ("file://tmp/a", "three slashes"),
            ("file:a", "must start with /"),
            ("", "empty"),
            ("/a\0", "NUL"),
            (&"/a".repeat(5000), "longer than 8000"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn containment_goes_by_whole_names() {
        let at = Location::in_namespace;
        assert_eq!(at("/a/b/c").relative_to(&at("/a")), Some("b/c"));
        assert_eq!(at("/a").relative_to(&at("/")), Some("a"));
        assert_eq!(at("/").relative_to(&at("/")), Some(""));
        assert!(!at("/a").contains(&at("/ab")));
        assert!(!at("/a").contains(&Location::outside("/a")));
    }
}
