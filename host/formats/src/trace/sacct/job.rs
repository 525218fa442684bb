//! What one row says about a job.

use std::borrow::Cow;

use slotwise_core::Time;

use super::fields::Field;
use super::header::Header;
use super::values::{self, State};
use crate::skip::Skip;
use crate::workload::Counts;

pub(super) struct Job<'a> {
    pub(super) name: Cow<'a, str>,
    /// Like the name, it may hold the delimiter, which must not make the row ambiguous.
    pub(super) features: Cow<'a, str>,
    pub(super) facts: Facts<'a>,
}

/// All that a row's schedule depends on.
#[derive(PartialEq)]
pub(super) struct Facts<'a> {
    pub(super) id: &'a str,
    pub(super) cluster: &'a str,
    /// The user, account and partition.
    pub(super) owner: [&'a str; 3],
    pub(super) qos: &'a str,
    pub(super) submitted: Option<Time>,
    /// When it began to compete for the machine.
    pub(super) arrived: Option<Time>,
    pub(super) started: Option<Time>,
    pub(super) runtime: i64,
    pub(super) limit: i64,
    pub(super) counts: Counts,
    pub(super) gpu_type: &'a str,
    /// Why it is not replayed, though it is well formed.
    pub(super) obstacle: Option<Skip>,
    /// Whether it is from `sacct --completion`, and does not say when it arrived.
    pub(super) arrives_at_start: bool,
}

/// A value for each column.
struct Cells<'h, 'a> {
    header: &'h Header,
    cells: &'h [Field<'a>],
}

impl<'a> Job<'a> {
    pub(super) fn read(header: &Header, cells: &[Field<'a>]) -> Result<Self, Skip> {
        let text = |name| header.position(name).map(|column| cells[column].unescaped());
        let [name, features] = ["jobname", "constraints"].map(|it| text(it).unwrap_or_default());
        Ok(Self { name, features, facts: Cells { header, cells }.facts()? })
    }
}

impl<'a> Cells<'_, 'a> {
    fn get(&self, column: &str) -> Option<&'a str> {
        self.header.position(column).map(|index| self.cells[index].text)
    }

    fn first_of(&self, columns: &[&str]) -> &'a str {
        columns.iter().find_map(|column| self.get(column)).unwrap_or("")
    }

    fn value<T>(
        &self,
        column: &str,
        parse: impl Fn(&'a str) -> Option<T>,
        problem: Skip,
    ) -> Result<Option<T>, Skip> {
        let text = self.get(column).filter(|text| !values::is_absent(text));
        text.map(|text| parse(text).ok_or(problem)).transpose()
    }

    fn facts(&self) -> Result<Facts<'a>, Skip> {
        let time = |name| self.value(name, values::time, Skip::BadTime);
        let (submitted, eligible) = (time("submit")?, time("eligible")?);
        let (started, ended) = (time("start")?, time("end")?);
        let bad_duration = Skip::BadDuration;
        let raw = self.value("elapsedraw", values::whole, Skip::BadRawDuration)?;
        let elapsed = raw.or(self.value("elapsed", values::duration, bad_duration)?);
        // Unlike the difference of two local times, Elapsed is right across a change of the clocks.
        let runtime = elapsed.or(started.zip(ended).map(|(started, ended)| ended - started));
        let limit = self.value("timelimitraw", values::limit, bad_duration)?;
        let limit = limit.or(self.value("timelimit", values::limit, bad_duration)?);

        let (id, user) = (self.first_of(&["jobid", "jobidraw"]), self.first_of(&["user", "uid"]));
        let [user_name, account] =
            [user, self.first_of(&["account", "group"])].map(values::without_number);
        // The completion log has bare minutes and `ann(1001)`, and prints Start in place of Submit.
        let is_completion = submitted == started
            && (user_name != user || self.get("timelimit").and_then(values::whole).is_some());
        let arrived = match eligible.map(|eligible| eligible.min(started.unwrap_or(eligible))) {
            Some(eligible) if is_completion => Some(eligible),
            eligible => eligible.max(submitted),
        };

        let state = self.value("state", values::state, Skip::BadState)?;
        let has_started = self.get("nodelist") != Some("None assigned")
            && (started.is_some() || self.get("start").is_none());
        let obstacle = match state {
            _ if id.contains('.') => Some(Skip::Step),
            // This is how the completion log records a run that was requeued.
            Some(State::Pending) if is_completion && has_started && runtime > Some(0) => None,
            Some(State::Pending | State::Running) => Some(Skip::NotEnded),
            None if self.get("end").is_some() && ended.is_none() => Some(Skip::NotEnded),
            Some(State::Revoked) => Some(Skip::DidNotRun),
            _ if !has_started => Some(Skip::DidNotRun),
            _ => None,
        };
        Ok(Facts {
            id,
            cluster: self.first_of(&["cluster"]),
            owner: [user_name, account, self.first_of(&["partition"])],
            qos: self.first_of(&["qos"]),
            submitted,
            arrived,
            started,
            runtime: runtime.unwrap_or(0),
            limit: limit.unwrap_or(0),
            counts: self.counts()?,
            // A job that named no type could have had another than it was given.
            gpu_type: values::gpu_type(self.first_of(&["reqtres", "alloctres"])),
            obstacle,
            arrives_at_start: is_completion && eligible.is_none(),
        })
    }

    /// What a job was given comes before what it asked for, since it may have had whole nodes.
    fn counts(&self) -> Result<Counts, Skip> {
        let list = |column| {
            let parse = |text| values::is_resource_list(text).then_some(text);
            self.value(column, parse, Skip::BadResources)
        };
        let (given, asked) = (list("alloctres")?.unwrap_or(""), list("reqtres")?.unwrap_or(""));
        let amount = |resource, columns: [&str; 3]| {
            let [allocated, plain, requested] = columns.map(|column| self.get(column));
            let [listed, listed_request] = [given, asked].map(|it| values::resource(it, resource));
            let texts = [listed, allocated, plain, listed_request, requested].into_iter().flatten();
            first_positive(texts.filter(|text| !values::is_absent(text)).map(values::count))
        };
        let gres = |column| values::gpus_in_gres(self.get(column).unwrap_or(""));
        let processors = amount("cpu", ["alloccpus", "ncpus", "reqcpus"])?;
        let nodes = amount("node", ["allocnodes", "nnodes", "reqnodes"])?;
        let listed = [given, asked].into_iter().filter_map(|it| values::resource(it, "mem"));
        let requested = values::requested_mib(self.first_of(&["reqmem"]), processors, nodes);
        Ok(Counts {
            processors,
            nodes,
            memory_mib: first_positive(listed.map(values::mib).chain([Some(requested)]))?,
            gpus: first_positive([
                values::gpus_in_resources(given),
                gres("allocgres"),
                values::gpus_in_resources(asked),
                gres("reqgres"),
            ])?,
        })
    }
}

/// `None` stands for a count that is malformed.
fn first_positive(counts: impl IntoIterator<Item = Option<u32>>) -> Result<u32, Skip> {
    counts.into_iter().find(|&count| count != Some(0)).unwrap_or(Some(0)).ok_or(Skip::BadCount)
}
