//! The six charsets that every Java has.

use skep_model::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charset {
    Ascii,
    Latin1,
    Utf8,
    /// Written big-endian after a byte-order mark, and read by its mark.
    Utf16,
    Utf16Be,
    Utf16Le,
}

impl Charset {
    pub(crate) fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_uppercase().replace(['-', '_'], "").as_str() {
            "USASCII" | "ASCII" => Self::Ascii,
            "ISO88591" | "LATIN1" => Self::Latin1,
            "UTF8" => Self::Utf8,
            "UTF16" | "UNICODE" => Self::Utf16,
            "UTF16BE" => Self::Utf16Be,
            "UTF16LE" => Self::Utf16Le,
            _ => {
                return Err(error!(Unsupported, "charset '{name}' is not supported")
                    .with_hint("use UTF-8, UTF-16, UTF-16BE, UTF-16LE, ISO-8859-1 or US-ASCII"));
            }
        })
    }

    fn last_single_byte(self) -> u8 {
        if self == Self::Ascii { 0x7F } else { 0xFF }
    }

    /// Returns false if a character had to be written as `?`.
    pub(crate) fn encode(self, text: &str, out: &mut Vec<u8>) -> bool {
        let mut exact = true;
        match self {
            Self::Utf8 => out.extend(text.bytes()),
            Self::Ascii | Self::Latin1 => out.extend(text.chars().map(|character| {
                let byte = u8::try_from(character).ok().filter(|&b| b <= self.last_single_byte());
                exact &= byte.is_some();
                byte.unwrap_or(b'?')
            })),
            Self::Utf16Le => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Self::Utf16 | Self::Utf16Be => {
                let mark = (self == Self::Utf16 && !text.is_empty()).then_some(0xFEFF);
                out.extend(mark.into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes));
            }
        }
        exact
    }

    /// Returns false if some bytes had to be read as U+FFFD.
    pub(crate) fn decode(self, bytes: &[u8], out: &mut String) -> bool {
        let mut exact = true;
        let mut push = |character: Option<char>, out: &mut String| {
            exact &= character.is_some();
            out.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        };
        match (self, bytes) {
            (Self::Utf8, _) => bytes.utf8_chunks().for_each(|chunk| {
                out.push_str(chunk.valid());
                if !chunk.invalid().is_empty() {
                    push(None, out);
                }
            }),
            (Self::Ascii | Self::Latin1, _) => bytes.iter().for_each(|&byte| {
                push((byte <= self.last_single_byte()).then_some(byte.into()), out);
            }),
            (Self::Utf16, [0xFF, 0xFE, rest @ ..]) => return Self::Utf16Le.decode(rest, out),
            (Self::Utf16, [0xFE, 0xFF, rest @ ..]) => return Self::Utf16Be.decode(rest, out),
            _ => {
                let unit =
                    if self == Self::Utf16Le { u16::from_le_bytes } else { u16::from_be_bytes };
                let (pairs, odd_byte) = bytes.as_chunks();
                let characters = char::decode_utf16(pairs.iter().copied().map(unit));
                characters.for_each(|character| push(character.ok(), out));
                odd_byte.iter().for_each(|_| push(None, out));
            }
        }
        exact
    }
}
