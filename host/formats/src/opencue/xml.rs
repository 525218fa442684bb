//! An XML document as a small tree. No DTD is read, so nothing outside the file is ever opened.

use std::fmt::Display;

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

use crate::text::excerpt;

const DEPTH_MAX: usize = 16;
const ELEMENTS_MAX: usize = 500_000;
const ATTRIBUTES_MAX: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Element {
    pub(super) name: String,
    line: usize,
    attributes: Vec<(String, String)>,
    text: String,
    pub(super) children: Vec<Element>,
}

impl Element {
    /// The root of a document.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (mut reader, mut open) = (Reader::from_str(text), vec![Self::default()]);
        reader.config_mut().expand_empty_elements = true;
        let (mut line, mut counted, mut elements) = (1, 0, 0);
        loop {
            let event = reader.read_event();
            let place =
                if event.is_ok() { reader.buffer_position() } else { reader.error_position() };
            let passed = text.as_bytes().get(counted..place as usize).unwrap_or_default();
            (line, counted) =
                (line + passed.iter().filter(|&&it| it == b'\n').count(), counted + passed.len());
            let bad =
                |cause: &dyn Display| format!("line {line}: {}", excerpt(&cause.to_string(), 300));
            let depth = open.len() - 1;
            let piece = match event.map_err(|error| bad(&error))? {
                Event::Start(_) if depth == DEPTH_MAX || elements == ELEMENTS_MAX => {
                    return Err(bad(&format_args!(
                        "the limit is {ELEMENTS_MAX} elements, nested {DEPTH_MAX} deep"
                    )));
                }
                Event::Start(tag) => {
                    elements += 1;
                    open.push(Self::opened(&tag, line).map_err(|error| bad(&error))?);
                    continue;
                }
                Event::End(_) => {
                    let closed = open.pop();
                    open.last_mut()
                        .into_iter()
                        .zip(closed)
                        .for_each(|(parent, it)| parent.children.push(it));
                    continue;
                }
                Event::Text(text) => text.xml_content().map_err(|error| bad(&error))?.into_owned(),
                Event::CData(text) => text.xml_content().map_err(|error| bad(&error))?.into_owned(),
                Event::GeneralRef(entity) => {
                    let name = String::from_utf8_lossy(&entity);
                    let character = entity.resolve_char_ref().map_err(|error| bad(&error))?;
                    let known =
                        character.map(String::from).or(resolve_xml_entity(&name).map(String::from));
                    known.ok_or_else(|| {
                        bad(&format_args!(
                            "the entity `&{name};` is not resolved; write its text in its place"
                        ))
                    })?
                }
                Event::Eof if depth > 0 => return Err(open[depth].error("is never closed")),
                Event::Eof => break,
                _ => continue,
            };
            open[depth].text += &piece;
        }
        match <[Self; 1]>::try_from(open.swap_remove(0).children) {
            Ok([root]) => Ok(root),
            Err(_) => Err("is not one XML document".into()),
        }
    }

    fn opened(tag: &BytesStart<'_>, line: usize) -> Result<Self, Box<dyn std::error::Error>> {
        let word = |bytes: &[u8]| String::from_utf8_lossy(bytes).to_lowercase();
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            if attributes.len() == ATTRIBUTES_MAX {
                return Err(format!("an element has at most {ATTRIBUTES_MAX} attributes").into());
            }
            let attribute = attribute?;
            attributes
                .push((word(attribute.key.as_ref()), attribute.unescape_value()?.trim().into()));
        }
        Ok(Self { name: word(tag.name().as_ref()), line, attributes, ..Self::default() })
    }

    /// Completes "line 7: `<layer>` ...".
    pub(super) fn error(&self, problem: impl Display) -> String {
        format!("line {}: <{}> {problem}", self.line, excerpt(&self.name, 40))
    }

    pub(super) fn text(&self) -> &str {
        self.text.trim()
    }

    /// Whether it says nothing, as `<outputs/>` does.
    pub(super) fn is_blank(&self) -> bool {
        self.text().is_empty() && self.attributes.is_empty() && self.children.is_empty()
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The child with this name, unless it is missing or empty.
    pub(super) fn optional(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name && !child.text().is_empty())
    }

    pub(super) fn required(&self, name: &str) -> Result<&Self, String> {
        self.optional(name).ok_or_else(|| self.error(format_args!("needs a <{name}>")))
    }

    /// The text of a child, read by `parse`, which fails unless it is `expected`.
    pub(super) fn value<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let read = |child: &Self| {
            parse(&child.text().to_lowercase()).ok_or_else(|| {
                child.error(format_args!("is `{}`; expected {expected}", excerpt(child.text(), 40)))
            })
        };
        self.optional(name).map(read).transpose()
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        self.value(name, "true or false", boolean)
    }
}

/// `text` is in lower case. pyoutline writes `None` for a flag that is not set.
pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" | "none" => Some(false),
        _ => None,
    }
}
