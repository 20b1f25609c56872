//! Sqoop's delimited text, which unlike Hive's can enclose a value.

mod read;
mod write;

use serde::{Deserialize, Serialize};

pub(crate) use self::read::{Record, read_records};
use crate::db::{Class, Field};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delimiters {
    /// One character, of any width.
    pub field: String,
    pub line: u8,
    pub enclosure: Option<u8>,
    pub always_encloses: bool,
    pub escape: Option<u8>,
    pub null_string: String,
    pub null_other: String,
}

impl Default for Delimiters {
    fn default() -> Self {
        let (null_string, null_other) = ("null".into(), "null".into());
        let (field, line) = (",".into(), b'\n');
        Self {
            field,
            line,
            enclosure: None,
            always_encloses: false,
            escape: None,
            null_string,
            null_other,
        }
    }
}

impl Delimiters {
    /// What stands for NULL in a column.
    pub fn null_of(&self, field: &Field) -> &str {
        if field.class == Class::Value { &self.null_other } else { &self.null_string }
    }

    /// As in Hadoop, a carriage return ends a line wherever a line feed does.
    fn ends_a_line(&self, byte: u8) -> bool {
        byte == self.line || (byte == b'\r' && self.line == b'\n')
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn read(text: &[u8], delimiters: &Delimiters) -> skep_model::Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        read_records(text, delimiters, |record| {
            rows.push(record.fields().map(|field| String::from_utf8_lossy(field).into()).collect());
            Ok(())
        })?;
        Ok(rows)
    }

    #[test]
    fn what_is_written_is_read_back_or_refused() {
        let (random, mut refused) = (&mut StdRng::seed_from_u64(7), 0);
        for _ in 0..3000 {
            let delimiters = Delimiters {
                field: [",", "\t", "§"].choose(random).unwrap().to_string(),
                line: *b"\n\n|".choose(random).unwrap(),
                enclosure: random.random_bool(0.5).then_some(b'"'),
                always_encloses: random.random_bool(0.3),
                escape: random.random_bool(0.5).then_some(b'\\'),
                ..Delimiters::default()
            };
            let alphabet: Vec<_> = "aaaaaaaaaaaaaaaa¨,\t§|\n\r\"\\ 🐝".chars().collect();
            let mut value = |_| {
                (0..random.random_range(0..4)).map(|_| *alphabet.choose(random).unwrap()).collect()
            };
            let rows: Vec<Vec<String>> = (0..3).map(|_| (0..2).map(&mut value).collect()).collect();
            let (mut text, mut is_whole) = (String::new(), true);
            for row in &rows {
                is_whole &= delimiters.put(&row[0], &mut text).is_ok();
                text += &delimiters.field;
                is_whole &= delimiters.put(&row[1], &mut text).is_ok();
                text.push(delimiters.line.into());
            }
            assert!(is_whole || delimiters.escape.is_none());
            match is_whole {
                true => {
                    assert_eq!(read(text.as_bytes(), &delimiters).unwrap(), rows, "{delimiters:?}")
                }
                false => refused += 1,
            }
        }
        assert!((100..1500).contains(&refused), "{refused}");
    }

    #[test]
    fn files_are_read_as_editors_save_them() {
        let quoted = Delimiters { enclosure: Some(b'"'), ..Delimiters::default() };
        for delimiters in [&Delimiters::default(), &quoted] {
            for text in ["1,a\n2,b\n", "\u{feff}1,a\r\n2,b\r\n", "1,a\r2,b"] {
                assert_eq!(read(text.as_bytes(), delimiters).unwrap(), [["1", "a"], ["2", "b"]]);
            }
        }
        assert_eq!(read(b"\"a\"\"b\",\"\"", &quoted).unwrap(), [["a\"b", ""]]);
        let failure = |text: &[u8]| read(text, &quoted).unwrap_err().message;
        assert!(failure(b"1,\"a").contains("never closed"));
        assert!(failure(b"\"a\"b,1").contains("follows"));
        assert!(failure(b"\xFF\xFE1\0,\0").contains("UTF-16"));
        assert!(failure(b"1,\xE9\n").contains("UTF-8"));
    }

    #[test]
    fn a_record_may_be_longer_than_the_buffer() {
        let long = "x".repeat(3 << 20);
        let rows = read(format!("1,{long}\r\n2,b").as_bytes(), &Delimiters::default()).unwrap();
        assert!(rows == [["1", long.as_str()], ["2", "b"]]);
    }
}
