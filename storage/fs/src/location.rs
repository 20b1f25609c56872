//! Where a file or directory is: in the warehouse's namespace, or outside it on this machine.

use std::fmt;

use serde::{Deserialize, Serialize};
use skep_metastore::split_path;
use skep_model::{Result, bail, error};

/// HDFS's own limit.
const MAX_PATH_BYTES: usize = 8000;

/// An absolute, normal path. It prints as `hdfs:///p` or `file:///p`, which parse back to it.
/// As in Hadoop, the text is literal: `%20` is three characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Location {
    outside: bool,
    path: String,
}

/// Whether tables ignore a file or directory of this name.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

impl Location {
    /// A path in the namespace, taken from its root.
    pub fn in_namespace(path: &str) -> Self {
        Self { outside: false, path: "/".into() }.join(path)
    }

    /// A path of this machine, taken from its root.
    pub fn outside(path: &str) -> Self {
        Self { outside: true, ..Self::in_namespace(path) }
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
            "hdfs" => Err(error!(Unsupported, "reading another HDFS is not supported").with_hint(
                format!(
                    "add {authority} to name_nodes in the configuration if it means this warehouse"
                ),
            )),
            "file" if matches!(authority, "" | "localhost") => Ok(Self::outside(path)),
            "file" => Err(error!(Invalid, "a file: location cannot name the host {authority}")
                .with_hint("write three slashes, as in file:///data")),
            _ => bail!(Unsupported, "{scheme}: locations are not supported"),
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

    /// Whether this is a `file://` location, which only some users may reach.
    pub fn is_outside(&self) -> bool {
        self.outside
    }

    /// Whether this is one of this machine's own files.
    pub fn is_local(&self) -> bool {
        self.outside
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
        Self { outside: self.outside, path: "/".into() }
    }

    pub fn parent(&self) -> Option<Self> {
        let parent = split_path(&self.path).0;
        (!parent.is_empty()).then(|| Self { outside: self.outside, path: parent.into() })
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
        Self { outside: self.outside, path }
    }

    /// The way from `ancestor` down to this, which is empty if they are the same.
    pub fn relative_to(&self, ancestor: &Self) -> Option<&str> {
        let rest = self.path.strip_prefix(ancestor.path.trim_end_matches('/'))?;
        let rest = if rest.is_empty() { rest } else { rest.strip_prefix('/')? };
        (self.outside == ancestor.outside).then_some(rest)
    }

    /// Whether `other` is this or lies beneath it.
    pub fn contains(&self, other: &Self) -> bool {
        other.relative_to(self).is_some()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.outside { "file" } else { "hdfs" }, self.path)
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
        ] {
            assert_eq!(parse(text).unwrap(), expected);
            assert_eq!(parse(expected).unwrap(), expected);
        }
    }

    #[test]
    fn other_file_systems_are_refused_by_name() {
        for (text, cause) in [
            ("s3a://bucket/a", "s3a: locations are not supported"),
            ("hdfs://nn1:9000/a", "add nn1:9000 to name_nodes"),
            ("file://tmp/a", "three slashes"),
            ("file:a", "must start with /"),
            ("", "empty"),
            ("/a\0", "NUL"),
            (&"/a".repeat(5000), "longer than 8000"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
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
