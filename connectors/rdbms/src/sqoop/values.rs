//! What the values of flags mean: delimiters, types and codecs.

use percent_encoding::percent_decode_str;
use skep_formats::Codec;
use skep_model::{Error, HiveType, Properties, Quoting, Result, bail, error};

use super::flags::Flags;
use crate::text::Delimiters;

const MAX_MAPPERS: usize = 64;
const DEFAULT_MAPPERS: usize = 4;

/// A character as Sqoop reads one: itself, `\t`, `\001` or `\0x1F`.
fn character(text: &str) -> Option<char> {
    let code = |digits, radix| char::from_u32(u32::from_str_radix(digits, radix).ok()?);
    match text.strip_prefix('\\') {
        None | Some("") => text.chars().next(),
        Some(quoted @ ("\\" | "\"" | "'")) => quoted.chars().next(),
        Some("b") => Some('\x08'),
        Some("n") => Some('\n'),
        Some("r") => Some('\r'),
        Some("t") => Some('\t'),
        Some(rest) => match rest.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => code(digits, 16),
            _ => code(rest, 8).filter(|_| rest.starts_with('0')),
        },
    }
}

/// Sqoop puts the mark of a NULL into Java's source, where `\\N` is `\N`.
fn as_java_reads(text: &str) -> String {
    let pieces = text.split(r"\\").map(|piece| piece.replace(r"\t", "\t").replace("\\\"", "\""));
    pieces.collect::<Vec<_>>().join("\\")
}

/// Splits at the commas that are in no brackets, as that of `DECIMAL(10,2)` is.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_i32;
    let items = text.split(move |ch| {
        depth += i32::from(matches!(ch, '(' | '<')) - i32::from(matches!(ch, ')' | '>'));
        ch == ',' && depth == 0
    });
    items.filter(|item| !item.trim().is_empty())
}

fn hive_type(text: &str) -> Result<HiveType> {
    let mut parser = skep_syntax::Parser::new(text, Quoting::Hive)?;
    let ty = parser.data_type().and_then(|ty| parser.expect_end().map(|()| ty));
    ty.map_err(|error| Error { position: None, ..error })
}

fn java_type(name: &str) -> Result<Option<HiveType>> {
    Ok(Some(match name.rsplit('.').next().unwrap_or(name) {
        "String" => HiveType::String,
        "Integer" => HiveType::Int,
        "Long" => HiveType::BigInt,
        "Float" => HiveType::Float,
        "Double" => HiveType::Double,
        "Boolean" => HiveType::Boolean,
        "Date" => HiveType::Date,
        "Timestamp" => HiveType::Timestamp,
        "BytesWritable" => HiveType::Binary,
        // They say nothing that the database's own type does not.
        "BigDecimal" | "Time" => return Ok(None),
        _ => bail!(Invalid, "{name} is not a type that Sqoop knows"),
    }))
}

impl Flags {
    /// With `is_input`, the `--input-` flags count before the others.
    pub fn delimiters(&self, is_input: bool) -> Result<Delimiters> {
        let get = |name: &str| {
            self.get(&format!("input-{name}")).filter(|_| is_input).or_else(|| self.get(name))
        };
        let read = |name: &str| {
            let read = |text| {
                character(text)
                    .ok_or_else(|| error!(Invalid, "--{name}: '{text}' is not a character"))
            };
            get(name).map(read).transpose()
        };
        let ascii = |name: &str| match read(name)? {
            Some(ch) if !ch.is_ascii() => {
                Err(error!(Unsupported, "--{name} must be an ASCII character"))
            }
            ch => Ok(ch.map(|ch| ch as u8)),
        };
        let mut all = Delimiters::default();
        if self.has("mysql-delimiters") {
            (all.enclosure, all.escape) = (Some(b'\''), Some(b'\\'));
        }
        all.field = read("fields-terminated-by")?.map_or(all.field, String::from);
        all.line = ascii("lines-terminated-by")?.unwrap_or(all.line);
        all.always_encloses = get("enclosed-by").is_some();
        let enclosure = ascii("enclosed-by")?.or(ascii("optionally-enclosed-by")?);
        all.enclosure = enclosure.or(all.enclosure).filter(|&byte| byte != 0);
        all.escape = ascii("escaped-by")?.or(all.escape).filter(|&byte| byte != 0);
        all.null_string = get("null-string").map_or(all.null_string, as_java_reads);
        all.null_other = get("null-non-string").map_or(all.null_other, as_java_reads);
        let separators = [Some(all.field.as_bytes()[0]), Some(all.line)];
        if separators[0] == separators[1]
            || separators.contains(&all.enclosure)
            || separators.contains(&all.escape)
        {
            bail!(
                Invalid,
                "One character is given two of the roles of delimiter, enclosure and escape"
            );
        }
        Ok(all)
    }

    pub fn mappers(&self) -> Result<usize> {
        let Some(text) = self.get("num-mappers") else { return Ok(DEFAULT_MAPPERS) };
        let count = text
            .trim()
            .parse::<usize>()
            .map_err(|_| error!(Invalid, "-m: '{text}' is not a count"))?;
        Ok(count.clamp(1, MAX_MAPPERS))
    }

    /// The types that `--map-column-java` gives to columns, then those of `--map-column-hive`.
    pub fn mapped_types(&self) -> Result<Vec<(String, Option<HiveType>)>> {
        let mut mapped = Vec::new();
        for flag in ["map-column-java", "map-column-hive"] {
            let text = percent_decode_str(self.get(flag).unwrap_or_default()).decode_utf8_lossy();
            for item in items(&text) {
                let read = || {
                    let (name, ty) = item
                        .rsplit_once('=')
                        .ok_or_else(|| error!(Invalid, "expected COLUMN=TYPE"))?;
                    let ty = if flag == "map-column-java" {
                        java_type(ty.trim())?
                    } else {
                        Some(hive_type(ty)?)
                    };
                    Ok::<_, Error>((name.trim().to_owned(), ty))
                };
                mapped.push(read().map_err(|error| error.context(format!("--{flag} {item}")))?);
            }
        }
        Ok(mapped)
    }

    /// Whether files and tables get Sqoop's own types, which lose digits.
    pub fn wants_sqoop_types(&self) -> Result<bool> {
        match self.properties.get("skep.sqoop.types").map(String::as_str) {
            None | Some("exact") => Ok(false),
            Some("sqoop") => Ok(true),
            Some(other) => bail!(Invalid, "skep.sqoop.types is exact or sqoop, not '{other}'"),
        }
    }

    /// The format of new files, by its name in STORED AS, if a flag gives one.
    pub fn format(&self) -> Result<Option<&'static str>> {
        let flag =
            self.one_of(&["as-textfile", "as-parquetfile", "as-avrodatafile", "as-orcfile"])?;
        Ok(flag.map(|flag| flag[3..].trim_end_matches("file").trim_end_matches("data")))
    }

    /// The settings under which files of `format` are written.
    pub fn settings(&self, format: &str) -> Result<Properties> {
        let is_ours = |key: &str| {
            ["hive.", "parquet.", "orc.", "avro.", "mapred", "tez."]
                .iter()
                .any(|of| key.starts_with(of))
        };
        let mut settings: Properties =
            self.properties.clone().into_iter().filter(|(key, _)| is_ours(key)).collect();
        let Some(name) =
            self.get("compression-codec").or(self.has("compress").then_some("default"))
        else {
            return Ok(settings);
        };
        let short = name.rsplit('.').next().unwrap_or(name).to_ascii_lowercase();
        let codec = match short.trim_end_matches("codec") {
            "none" | "uncompressed" => None,
            "default" if !self.has("compression-codec") => Some(Codec::Gzip),
            "gzip" => Some(Codec::Gzip),
            "default" | "deflate" | "zlib" => Some(Codec::Deflate),
            "bzip2" => Some(Codec::Bzip2),
            "snappy" => Some(Codec::Snappy),
            "lz4" => Some(Codec::Lz4),
            "zstd" | "zstandard" => Some(Codec::Zstd),
            _ => bail!(Unsupported, "Compression codec {name} is not supported"),
        };
        let (key, [none, zlib]) = match format {
            "parquet" => ("parquet.compression", ["uncompressed", "gzip"]),
            "orc" => ("orc.compress", ["none", "zlib"]),
            "avro" => ("avro.output.codec", ["null", "deflate"]),
            _ => ("mapreduce.output.fileoutputformat.compress.codec", [""; 2]),
        };
        let value = match codec {
            None => none.into(),
            Some(codec) if zlib.is_empty() => codec.class(),
            Some(Codec::Gzip | Codec::Deflate) => zlib.into(),
            Some(Codec::Zstd) if format == "avro" => "zstandard".into(),
            Some(codec) => format!("{codec:?}").to_lowercase(),
        };
        settings.insert("hive.exec.compress.output".into(), codec.is_some().to_string());
        settings.insert(key.into(), value);
        Ok(settings)
    }

    /// The schema that follows `--`. The other extra arguments tune mysqldump and the like.
    pub fn schema(&self) -> Result<Option<&str>> {
        let (mut schema, mut words) = (None, self.extra.iter());
        while let Some(word) = words.next() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("--schema", "") => {
                    schema = Some(
                        words
                            .next()
                            .ok_or_else(|| error!(Invalid, "--schema needs a value"))?
                            .as_str(),
                    )
                }
                ("--schema", name) => schema = Some(name),
                ("--default-character-set" | "--table-hints", "") => _ = words.next(),
                (
                    "--default-character-set" | "--table-hints" | "--non-resilient" | "--resilient",
                    _,
                ) => {}
                (other, _) => bail!(Unsupported, "The argument {other} after -- is not supported"),
            }
        }
        Ok(schema)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_are_read_as_sqoop_reads_them() {
        for (text, expected) in [
            (r"\t", '\t'),
            (r"\001", '\x01'),
            (r"\0", '\0'),
            (r"\0x1F", '\x1f'),
            (r"\\", '\\'),
            ("\\", '\\'),
            ("||", '|'),
        ] {
            assert_eq!(character(text), Some(expected), "{text}");
        }
        assert_eq!([character(""), character(r"\q"), character(r"\09")], [None; 3]);
        assert_eq!([as_java_reads(r"\\N"), as_java_reads(r"\N")], [r"\N"; 2]);
    }
}
