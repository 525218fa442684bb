//! Why a job spec is refused.

use crate::syntax::SyntaxError;
use crate::tasks::{GroupError, LayoutError, LinkError};
use crate::text::excerpt;

/// A job depends on one that has no id.
#[derive(Debug, thiserror::Error)]
#[error("{}", excerpt(.0, 80))]
pub struct UnknownJob(pub String);

/// What is wrong with an element. Each message follows its name.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum ElementProblem {
    #[error(transparent)]
    Range(SyntaxError),
    #[error(transparent)]
    Group(GroupError),
    #[error("is never closed")]
    Unclosed,
    #[error("needs a <{name}>")]
    MissingChild { name: String },
    #[error("is `{}`; expected {expected}", excerpt(text, 40))]
    BadValue { text: String, expected: &'static str },
    #[error("holds another element; write `&lt;` for a `<` in its text")]
    NotText,
    #[error("is given twice; keep one")]
    Repeated,
    #[error("needs a `name`")]
    NoName,
    #[error("has a full name above {limit} bytes")]
    FullNameTooLong { limit: usize },
    #[error("has a name above {limit} bytes")]
    NameTooLong { limit: usize },
    #[error(
        "has the name `{}`; a name has three or more letters, digits, `_`, `-` or `.`",
        excerpt(name, 60)
    )]
    BadName { name: String },
    #[error("is past the limit of {limit} frames in a file")]
    TooManyFrames { limit: u64 },
    #[error("is past the limit of {limit_mib} MiB of commands in a file; put them in scripts")]
    CommandsTooLong { limit_mib: usize },
    #[error("needs true or false as its `anyframe`")]
    BadAnyFrame,
    #[error("makes a job wait for itself")]
    WaitsForItself,
    #[error("has the unknown type `{}`; {fix}", excerpt(kind, 40))]
    UnknownType { kind: String, fix: String },
    #[error("names the layer `{name}`, which the job does not have; {fix}")]
    NoSuchLayer { name: String, fix: String },
    #[error("is not <spec>; expected an OpenCue job spec")]
    NotASpec,
    #[error("is one more than the limit of {limit} jobs")]
    TooManyJobs { limit: usize },
    #[error("has no <job>")]
    NoJobs,
    #[error("is past the limit of {limit} dependencies")]
    TooManyDepends { limit: usize },
    #[error("is past the limit of {limit} layers in a job")]
    TooManyLayers { limit: usize },
    #[error("needs the type Render, Util or Post")]
    BadLayerType,
    #[error("needs a <layer> of the type Render or Util in its <layers>")]
    NoLayers,
    #[error("is the second named `{}`; rename one", excerpt(name, 80))]
    DuplicateJob { name: String },
    #[error("is the second named `{name}`; rename one")]
    DuplicateLayer { name: String },
    #[error("holds back `{}`, which is not in the file; {fix}", excerpt(name, 80))]
    NoSuchJob { name: String, fix: String },
}

/// Why a text is not XML that can be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum XmlProblem {
    #[error(transparent)]
    Parser(#[from] quick_xml::Error),
    #[error(transparent)]
    Encoding(#[from] quick_xml::encoding::EncodingError),
    #[error(transparent)]
    Attribute(#[from] quick_xml::events::attributes::AttrError),
    #[error("the limit is {elements_max} elements, nested {depth_max} deep")]
    TooLarge { elements_max: usize, depth_max: usize },
    #[error("the entity `&{name};` is not resolved; write its text in its place")]
    UnknownEntity { name: String },
    #[error("an element has at most {limit} attributes")]
    TooManyAttributes { limit: usize },
}

/// What is wrong with a job spec.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum CueError {
    #[error("line {line}: {}", excerpt(&problem.to_string(), 300))]
    Xml { line: usize, problem: XmlProblem },
    #[error("line {line}: <{}> {problem}", excerpt(name, 40))]
    Element { line: usize, name: String, problem: Box<ElementProblem> },
    #[error("`{job}`: {cause}")]
    Layout { job: String, cause: Box<LayoutError> },
    #[error("`{job}`: {cause}")]
    Links { job: String, cause: Box<LinkError> },
    #[error("`{job}`: is past the limit of {limit} links in a file")]
    TooManyLinks { job: String, limit: usize },
    #[error("is not one XML document")]
    NotOneDocument,
    #[error("`{job}` depends on `{upstream}`, which is not in the file")]
    UpstreamOutsideFile { job: String, upstream: UnknownJob },
    #[error(
        "`{}` waits on jobs that depend on each other; put their layers in one job",
        excerpt(job, 80)
    )]
    Loop { job: String },
}
