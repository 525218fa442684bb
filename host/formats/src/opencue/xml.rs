//! An XML document as a small tree. No DTD is read, so nothing outside the file is ever opened.

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

use super::error::{CueError, ElementProblem, XmlProblem};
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
    pub(super) fn parse(text: &str) -> Result<Self, CueError> {
        let (mut reader, mut open) = (Reader::from_str(text), vec![Self::default()]);
        reader.config_mut().expand_empty_elements = true;
        let (mut line, mut counted, mut elements) = (1, 0, 0);
        loop {
            let event = reader.read_event();
            let place =
                if event.is_ok() { reader.buffer_position() } else { reader.error_position() };
            let passed = text.as_bytes().get(counted..place as usize).unwrap_or_default();
            line += passed.iter().filter(|&&byte| byte == b'\n').count();
            counted += passed.len();
            let bad = |problem| CueError::Xml { line, problem };
            let depth = open.len() - 1;
            let piece = match event.map_err(|error| bad(error.into()))? {
                Event::Start(_) if depth == DEPTH_MAX || elements == ELEMENTS_MAX => {
                    return Err(bad(XmlProblem::TooLarge {
                        elements_max: ELEMENTS_MAX,
                        depth_max: DEPTH_MAX,
                    }));
                }
                Event::Start(tag) => {
                    elements += 1;
                    open.push(Self::opened(&tag, line).map_err(bad)?);
                    continue;
                }
                Event::End(_) => {
                    if let Some(closed) = open.pop()
                        && let Some(parent) = open.last_mut()
                    {
                        parent.children.push(closed);
                    }
                    continue;
                }
                Event::Text(text) => {
                    text.xml_content().map_err(|error| bad(error.into()))?.into_owned()
                }
                Event::CData(text) => {
                    text.xml_content().map_err(|error| bad(error.into()))?.into_owned()
                }
                Event::GeneralRef(entity) => {
                    let name = String::from_utf8_lossy(&entity);
                    let character = entity.resolve_char_ref().map_err(|error| bad(error.into()))?;
                    let known =
                        character.map(String::from).or(resolve_xml_entity(&name).map(String::from));
                    known
                        .ok_or_else(|| bad(XmlProblem::UnknownEntity { name: name.to_string() }))?
                }
                Event::Eof if depth > 0 => return Err(open[depth].error(ElementProblem::Unclosed)),
                Event::Eof => break,
                _ => continue,
            };
            open[depth].text += &piece;
        }
        match <[Self; 1]>::try_from(open.swap_remove(0).children) {
            Ok([root]) => Ok(root),
            Err(_) => Err(CueError::NotOneDocument),
        }
    }

    fn opened(tag: &BytesStart<'_>, line: usize) -> Result<Self, XmlProblem> {
        let word = |bytes: &[u8]| String::from_utf8_lossy(bytes).to_lowercase();
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            if attributes.len() == ATTRIBUTES_MAX {
                return Err(XmlProblem::TooManyAttributes { limit: ATTRIBUTES_MAX });
            }
            let attribute = attribute?;
            attributes
                .push((word(attribute.key.as_ref()), attribute.unescape_value()?.trim().into()));
        }
        Ok(Self { name: word(tag.name().as_ref()), line, attributes, ..Self::default() })
    }

    /// Completes "line 7: `<layer>` ...".
    pub(super) fn error(&self, problem: ElementProblem) -> CueError {
        CueError::Element { line: self.line, name: self.name.clone(), problem: problem.into() }
    }

    /// The same, for what is no mistake.
    pub(super) fn note(&self, remark: &str) -> String {
        format!("line {}: <{}> {remark}", self.line, excerpt(&self.name, 40))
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

    pub(super) fn required(&self, name: &str) -> Result<&Self, CueError> {
        self.optional(name)
            .ok_or_else(|| self.error(ElementProblem::MissingChild { name: name.into() }))
    }

    /// The text of a child, read by `parse`, which fails unless it is `expected`.
    pub(super) fn value<T>(
        &self,
        name: &str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, CueError> {
        let read = |child: &Self| {
            parse(&child.text().to_lowercase()).ok_or_else(|| {
                child.error(ElementProblem::BadValue { text: child.text().into(), expected })
            })
        };
        self.optional(name).map(read).transpose()
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, CueError> {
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
