//! Why a row of a log is left out of a replay.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.reason())]
pub(crate) enum Skip {
    NoSubmitTime,
    NoProcessors,
    TimeOutOfRange,
    Placeholder,
    BadRequest,
    FewerThan18Fields,
    NotANumber,
    UndefinedProfile,
    NoDelay,
    NotADelay,
    NestedTooDeeply,
    FractionalSize,
    AboveHeader,
    Repeated,
    BadTime,
    BadDuration,
    BadRawDuration,
    BadState,
    Step,
    BadResources,
    TooFewFields,
    TooManyFields,
    DidNotRun,
    NotEnded,
    BadCount,
    Ambiguous,
}

impl Skip {
    /// What reports count the row under.
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::NoSubmitTime => "the submit time is missing",
            Self::NoProcessors => "the job has no processors",
            Self::TimeOutOfRange => "a time is out of range",
            Self::Placeholder => "it is a gang's placeholder",
            Self::BadRequest => "its request is malformed",
            Self::FewerThan18Fields => "the row has fewer than 18 fields",
            Self::NotANumber => "a field is not a number",
            Self::UndefinedProfile => "its profile is not defined",
            Self::NoDelay => "its profile has no `delay` of 0 or more",
            Self::NotADelay => "its profile is not a delay, so it has no runtime",
            Self::NestedTooDeeply => "its profile is nested too deeply",
            Self::FractionalSize => "`res` is not a whole number",
            Self::AboveHeader => "the line is above the header",
            Self::Repeated => "the row repeats an earlier one",
            Self::BadTime => "a time is not like 2024-03-01T12:00:00",
            Self::BadDuration => "a duration is not like 1-12:00:00",
            Self::BadRawDuration => "a raw duration is not a whole number",
            Self::BadState => "a state is not like COMPLETED",
            Self::Step => "the row is a step of a job",
            Self::BadResources => "a list of resources is not like cpu=4,node=1",
            Self::TooFewFields => "the row has fewer fields than the header",
            Self::TooManyFields => "the row has more fields than the header",
            Self::DidNotRun => "the job did not run",
            Self::NotEnded => "the job had not ended",
            Self::BadCount => "a count is not a whole number",
            Self::Ambiguous => "a delimiter in a text makes the row ambiguous",
        }
    }
}
