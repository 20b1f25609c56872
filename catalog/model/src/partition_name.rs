//! Partition names such as `day=2024-02-29/shop=a%2Fb`, which are also their directories' paths.

use std::fmt::Write;

use crate::Column;

/// Stands for a NULL value, unless `hive.exec.default.partition.name` says otherwise.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A relative path with one directory for each value. No value can leave its directory.
pub fn partition_name(columns: &[Column], values: &[Option<String>], default: &str) -> String {
    let parts = columns.iter().zip(values).map(|(column, value)| {
        format!("{}={}", escape(&column.name), escape(value.as_deref().unwrap_or(default)))
    });
    parts.collect::<Vec<_>>().join("/")
}

/// The column, in lower case, and the value that one directory's name gives.
pub fn partition_part(directory: &str) -> Option<(String, String)> {
    let (column, value) = directory.split_once('=')?;
    Some((unescape(column).to_lowercase(), unescape(value)))
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for ch in text.chars() {
        if ch.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(ch) {
            _ = write!(escaped, "%{:02X}", u32::from(ch));
        } else {
            escaped.push(ch);
        }
    }
    escaped
}

fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| !digits.starts_with('+'));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => plain.extend([char::from(code)].into_iter().chain(piece[2..].chars())),
            None => plain.extend(["%", piece]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HiveType;

    #[test]
    fn values_stay_in_their_directories_and_read_back() {
        let columns = ["a", "b"].map(|name| Column::new(name, HiveType::String));
        let name = partition_name(&columns, &[Some("../é 1:50%".into()), None], DEFAULT_PARTITION);
        assert_eq!(name, "a=..%2Fé 1%3A50%25/b=__HIVE_DEFAULT_PARTITION__");
        assert_eq!(
            partition_part("A=..%2Fé 1%3A50%25%z"),
            Some(("a".into(), "../é 1:50%%z".into()))
        );
    }
}
