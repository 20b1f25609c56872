//! XML as a small tree that remembers its lines.
//!
//! A document type declaration is refused, so no entity is ever fetched or expanded. Namespace
//! prefixes are dropped: no two elements that Oozie allows in one place share a name.

use std::borrow::Cow;
use std::fmt::Display;

use encoding_rs::{Encoding, UTF_8};
use quick_xml::Reader;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};
use serde::{Deserialize, Serialize};
use skep_model::{Result, error};

use crate::{Checked, Place};

/// The largest definition, properties file or script.
pub const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;
const MAX_ATTRIBUTES: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Element {
    pub name: String,
    pub place: Place,
    pub attributes: Vec<(String, String)>,
    /// Trimmed.
    pub text: String,
    pub children: Vec<Element>,
}

/// A file's text, by its byte order mark, its XML declaration, or else as UTF-8.
pub fn decode(bytes: &[u8], file: &str) -> Checked<String> {
    let declared = || {
        let mut reader = Reader::from_reader(bytes);
        let Ok(Event::Decl(declaration)) = reader.read_event() else { return None };
        Encoding::for_label(&declaration.encoding()?.ok()?).map(Encoding::output_encoding)
    };
    let (text, encoding, damaged) = declared().unwrap_or(UTF_8).decode(bytes);
    if damaged {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        let message = format!("this line is not {} text", encoding.name());
        return Err(Place::file(file).at(line as u32).invalid(message));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Text as it must be written between tags or quotes.
pub fn escape(text: &str) -> Cow<'_, str> {
    quick_xml::escape::escape(text)
}

impl Element {
    pub fn parse(text: &str, file: &str) -> Checked<Self> {
        let mut place = Place::file(file).at(1);
        if text.len() > MAX_FILE_BYTES {
            return Err(place.fault(error!(Limit, "the file is over {MAX_FILE_BYTES} bytes")));
        }
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let (mut open, mut current) = (Vec::new(), Self::default());
        let mut counted = 0;
        loop {
            let offset = reader.buffer_position() as usize;
            place.line +=
                text.as_bytes()[counted..offset].iter().filter(|b| **b == b'\n').count() as u32;
            counted = offset;
            let malformed = |why: &dyn Display| place.fault(error!(Syntax, "malformed XML: {why}"));
            match reader.read_event().map_err(|why| malformed(&why))? {
                Event::Start(_) if open.len() == MAX_DEPTH => {
                    return Err(place.fault(error!(Limit, "XML is nested over {MAX_DEPTH} deep")));
                }
                Event::Start(_) if open.is_empty() && !current.children.is_empty() => {
                    return Err(malformed(&"there is a second root element"));
                }
                Event::Start(tag) => {
                    let element = Self::opened(&tag, &place).map_err(|why| malformed(&why))?;
                    open.push(std::mem::replace(&mut current, element));
                }
                Event::End(_) => {
                    let mut closed =
                        std::mem::replace(&mut current, open.pop().unwrap_or_default());
                    closed.text = closed.text.trim().into();
                    current.children.push(closed);
                }
                Event::Text(part) if open.is_empty() && !part.trim_ascii().is_empty() => {
                    return Err(malformed(&"there is text outside the root element"));
                }
                Event::Text(part) => current.text += &String::from_utf8_lossy(&part),
                Event::CData(part) => current.text += &String::from_utf8_lossy(&part),
                Event::GeneralRef(reference) => {
                    let name = String::from_utf8_lossy(&reference);
                    let character = reference.resolve_char_ref().map_err(|why| malformed(&why))?;
                    match (character, resolve_xml_entity(&name)) {
                        (Some(character), _) => current.text.push(character),
                        (_, Some(entity)) => current.text += entity,
                        _ => {
                            return Err(malformed(&"unknown entity; write &amp; for an ampersand"));
                        }
                    }
                }
                Event::DocType(_) => return Err(place.unsupported("a DOCTYPE declaration")),
                Event::Eof if open.is_empty() => {
                    return current.children.pop().ok_or_else(|| malformed(&"there is no element"));
                }
                Event::Eof => {
                    let error = error!(Syntax, "malformed XML: <{}> is never closed", current.name);
                    return Err(current.place.fault(error));
                }
                _ => {}
            }
        }
    }

    fn opened(tag: &BytesStart, place: &Place) -> Result<Self, Box<dyn std::error::Error>> {
        let mut attributes = Vec::new();
        for (count, attribute) in tag.attributes().enumerate() {
            let attribute = attribute?;
            if count == MAX_ATTRIBUTES {
                return Err(format!("an element has over {MAX_ATTRIBUTES} attributes").into());
            }
            if attribute.key.prefix().is_none() && attribute.key.as_ref() != b"xmlns" {
                let value = unescape(str::from_utf8(&attribute.value)?)?.trim().into();
                attributes.push((str::from_utf8(attribute.key.as_ref())?.into(), value));
            }
        }
        let name = str::from_utf8(tag.local_name().into_inner())?.into();
        Ok(Self { name, place: place.clone(), attributes, ..Self::default() })
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An attribute that the schema requires.
    pub fn get(&self, name: &str) -> &str {
        self.attribute(name).unwrap_or_default()
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn required(&self, name: &str) -> Checked<&Self> {
        self.child(name)
            .ok_or_else(|| self.place.invalid(format!("<{}> needs <{name}>", self.name)))
    }

    /// The children of a child, which may be absent.
    pub fn within(&self, name: &str) -> &[Self] {
        self.child(name).map_or(&[], |child| &child.children)
    }

    /// A child's text, unless it is absent or empty.
    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.child(name).map(|child| child.text.as_str()).filter(|text| !text.is_empty())
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.all(name).map(|child| child.text.clone()).collect()
    }

    /// A copy in which each text and attribute that holds an expression has been through `resolve`.
    pub fn map(&self, resolve: &mut dyn FnMut(&str) -> Result<String>) -> Checked<Self> {
        let mut resolved = |text: &str| match text.contains("${") && self.name != "description" {
            true => resolve(text).map(|text| text.trim().into()).map_err(|e| self.place.fault(e)),
            false => Ok(text.to_owned()),
        };
        let attributes =
            self.attributes.iter().map(|(key, value)| Ok((key.clone(), resolved(value)?)));
        Ok(Self {
            name: self.name.clone(),
            place: self.place.clone(),
            attributes: attributes.collect::<Checked<_>>()?,
            text: resolved(&self.text)?,
            children: self
                .children
                .iter()
                .map(|child| child.map(resolve))
                .collect::<Checked<_>>()?,
        })
    }
}
