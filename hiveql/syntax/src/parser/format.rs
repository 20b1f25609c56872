//! ROW FORMAT, STORED AS and STORED BY.

use skep_model::{Properties, Result, error};

use super::Parser;
use crate::ast::{FileFormat, Format, RowFormat};
use crate::lexer::Kind;
use crate::quote::unescape;

/// The clauses of ROW FORMAT DELIMITED, and the SerDe property that each sets.
const DELIMITERS: &[(&str, &str)] = &[
    ("fields terminated by", "field.delim"),
    ("escaped by", "escape.delim"),
    ("collection items terminated by", "collection.delim"),
    ("map keys terminated by", "mapkey.delim"),
    ("lines terminated by", "line.delim"),
    ("null defined as", "serialization.null.format"),
];

impl Parser<'_> {
    pub(super) fn format(&mut self) -> Result<Format> {
        let mut format = Format { row: self.row_format()?, ..Format::default() };
        if self.eat("stored by") {
            let is_class = self.peek().kind == Kind::String;
            let handler = if is_class { self.string()? } else { self.identifier()?.name };
            format.handler = Some((handler, self.serde_properties()?));
        }
        format.file = self.after("stored as", Self::file_format)?;
        Ok(format)
    }

    pub(super) fn row_format(&mut self) -> Result<Option<RowFormat>> {
        if !self.eat("row format") {
            return Ok(None);
        }
        if let Some(class) = self.after("serde", Self::string)? {
            return Ok(Some(RowFormat {
                serde: Some(class),
                properties: self.serde_properties()?,
            }));
        }
        if !self.eat("delimited") {
            return Err(self.expected("DELIMITED or SERDE"));
        }
        let mut properties = Properties::new();
        while let Some(key) = self.choose(DELIMITERS) {
            let position = self.position();
            let value = self.delimiter()?;
            if key == "line.delim" && value != "\n" && value != "10" {
                let error = error!(Invalid, "LINES TERMINATED BY can only be a newline, '\\n'");
                return Err(error.at(position));
            }
            if key == "field.delim" {
                properties.insert("serialization.format".into(), value.clone());
            }
            properties.insert(key.into(), value);
        }
        Ok(Some(RowFormat { serde: None, properties }))
    }

    /// `'\t'` means a tab here under every quoting, as no one's delimiter is a backslash and a t.
    fn delimiter(&mut self) -> Result<String> {
        let is_plain = self.is_standard() && self.peek().text.starts_with('\'');
        let value = self.string()?;
        // Hive's NULL marker is the one value whose backslash is meant.
        Ok(if is_plain && value != "\\N" { unescape(&value, None) } else { value })
    }

    pub(super) fn serde_properties(&mut self) -> Result<Properties> {
        Ok(self.after("with serdeproperties", Self::properties)?.unwrap_or_default())
    }

    pub(super) fn file_format(&mut self) -> Result<FileFormat> {
        let Some(input) = self.after("inputformat", Self::string)? else {
            return self.identifier().map(FileFormat::Named);
        };
        self.expect("outputformat")?;
        let (output, serde) = (self.string()?, self.after("serde", Self::string)?);
        self.refuse("", &["inputdriver"])?;
        Ok(FileFormat::Classes { input, output, serde })
    }
}
