//! The options of COPY, in the syntax of PostgreSQL 9 and in the older one.

use skep_model::{Result, bail, error};
use skep_syntax::Parser;

use crate::pg::settings::flag;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Encoding {
    #[default]
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Header {
    #[default]
    Absent,
    Present,
    /// Its names must be those of the columns.
    Match,
}

/// The columns that an option applies to.
#[derive(Clone, Default)]
pub struct Chosen {
    all: bool,
    names: Vec<String>,
}

impl Chosen {
    /// Whether each of `columns` is among them.
    pub fn among(&self, columns: &[String]) -> Result<Vec<bool>> {
        if let Some(name) = self.names.iter().find(|name| !columns.contains(name)) {
            bail!(UnknownColumn, "An option of COPY names {name}, which is not among its columns");
        }
        Ok(columns.iter().map(|name| self.all || self.names.contains(name)).collect())
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub encoding: Encoding,
    pub delimiter: u8,
    pub null: String,
    pub header: Header,
    pub quote: u8,
    pub escape: u8,
    pub force_quote: Chosen,
    pub force_not_null: Chosen,
    pub force_null: Chosen,
}

pub fn names(parser: &mut Parser) -> Result<Vec<String>> {
    let name = |parser: &mut Parser| Ok(parser.exact_name()?.to_lowercase());
    if parser.at("(") { parser.parenthesized_list(name) } else { parser.list(name) }
}

/// The options as they are read, before the defaults that depend on the format.
#[derive(Default)]
struct Given {
    options: Options,
    delimiter: Option<u8>,
    null: Option<String>,
    quote: Option<u8>,
    escape: Option<u8>,
    needs_csv: bool,
}

impl Given {
    /// `is_listed` is for the newer syntax, in which every option may have a value.
    fn read(&mut self, parser: &mut Parser, is_listed: bool) -> Result<()> {
        let position = parser.position();
        let mut name = parser.exact_name()?;
        if name == "force" {
            let kind = ["quote", "not null", "null"].into_iter().find(|kind| parser.eat(kind));
            name = format!("force_{}", kind.unwrap_or_default().replace(' ', "_"));
        }
        parser.eat("as");
        let word = |parser: &mut Parser| {
            let word = parser.string().or_else(|_| parser.number::<u8>().map(|it| it.to_string()));
            word.or_else(|_| parser.exact_name()).map(|word| word.to_lowercase())
        };
        let switch = |parser: &mut Parser| match is_listed && !parser.at(",") && !parser.at(")") {
            true => word(parser),
            false => Ok("on".into()),
        };
        let byte = |parser: &mut Parser| match *parser.string()?.as_bytes() {
            [byte] if !b"\r\n".contains(&byte) => Ok(Some(byte)),
            _ => Err(error!(Invalid, "COPY's {name} must be one byte, and not a line break")
                .at(position)),
        };
        let chosen = |parser: &mut Parser| match parser.eat("*") {
            true => Ok(Chosen { all: true, names: Vec::new() }),
            false => names(parser).map(|names| Chosen { all: false, names }),
        };
        let options = &mut self.options;
        self.needs_csv |= name.starts_with("force") || name == "quote" || name == "escape";
        match name.as_str() {
            "format" | "csv" | "binary" => {
                options.encoding =
                    match if name == "format" { word(parser)? } else { name }.as_str() {
                        "text" => Encoding::Text,
                        "csv" => Encoding::Csv,
                        "binary" => Encoding::Binary,
                        other => {
                            bail!(Unsupported, "COPY's format is text, csv or binary, not {other}")
                        }
                    }
            }
            "header" => {
                options.header = match switch(parser)?.as_str() {
                    "match" => Header::Match,
                    value if flag(&name, value)? => Header::Present,
                    _ => Header::Absent,
                }
            }
            "delimiter" | "delimiters" => self.delimiter = byte(parser)?,
            "quote" => self.quote = byte(parser)?,
            "escape" => self.escape = byte(parser)?,
            "null" => self.null = Some(parser.string()?),
            "force_quote" => options.force_quote = chosen(parser)?,
            "force_not_null" => options.force_not_null = chosen(parser)?,
            "force_null" => options.force_null = chosen(parser)?,
            // It only spares PostgreSQL some later work.
            "freeze" => _ = switch(parser)?,
            "encoding" if ["utf8", "utf-8", "unicode"].contains(&word(parser)?.as_str()) => {}
            "encoding" => bail!(Unsupported, "COPY's only encoding is UTF8"),
            _ => return Err(error!(Unsupported, "COPY has no option {name}").at(position)),
        }
        Ok(())
    }
}

impl Options {
    pub fn parse(parser: &mut Parser, is_binary: bool) -> Result<Self> {
        let mut given = Given::default();
        given.options.encoding = if is_binary { Encoding::Binary } else { Encoding::Text };
        if parser.eat("using") {
            given.read(parser, false)?;
        }
        parser.eat("with");
        if parser.at("(") {
            parser.parenthesized_list(|parser| given.read(parser, true))?;
        }
        while !parser.at_end() && !parser.at("where") {
            given.read(parser, false)?;
        }

        let Given { options, delimiter, null, quote, escape, needs_csv } = given;
        let is_csv = options.encoding == Encoding::Csv;
        let has_text_options =
            delimiter.is_some() || null.is_some() || options.header != Header::Absent;
        if (needs_csv && !is_csv) || (has_text_options && options.encoding == Encoding::Binary) {
            bail!(Invalid, "An option of COPY does not apply to its format");
        }
        let (delimiter, quote) =
            (delimiter.unwrap_or(if is_csv { b',' } else { b'\t' }), quote.unwrap_or(b'"'));
        let null = null.unwrap_or(if is_csv { "" } else { r"\N" }.into());
        let starts_escape = delimiter.is_ascii_lowercase()
            || delimiter.is_ascii_digit()
            || b"\\.".contains(&delimiter);
        if null
            .bytes()
            .any(|byte| [delimiter, b'\r', b'\n'].contains(&byte) || (is_csv && byte == quote))
            || if is_csv { delimiter == quote } else { starts_escape }
        {
            bail!(Invalid, "COPY's delimiter, quote and NULL could be mistaken for one another");
        }
        Ok(Self { delimiter, null, quote, escape: escape.unwrap_or(quote), ..options })
    }
}
