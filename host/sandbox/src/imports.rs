//! The host's side of `cluster`, `notes` and `board`.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_core::{
    self as core, Cause, Fact, Job, JobId, JobState, NODE, NoteStore, State, Symbol, UnitSet,
    Value, Window,
};
use slotwise_formats::text::excerpt;
use wasmtime::Result;

use crate::Lookup;
use crate::bindings::board::{self, Offer};
use crate::bindings::types::{self, Span};
use crate::bindings::{cluster, notes};
use crate::host::{ENTRY_BYTES, Host, fail};
use crate::keys;

pub(crate) const REMARK_CHARACTERS_MAX: usize = 300;

impl From<&core::JobSummary> for types::Job {
    fn from(summary: &core::JobSummary) -> Self {
        let core::JobSummary {
            id,
            submitted,
            walltime,
            units,
            user,
            project,
            queue,
            priority,
            ready,
        } = *summary;
        Self {
            id: id.0,
            submitted,
            walltime,
            units,
            user: user.0,
            project: project.0,
            queue: queue.0,
            priority,
            ready,
        }
    }
}

impl From<core::Offer> for Offer {
    fn from(core::Offer { start, end, alternative }: core::Offer) -> Self {
        Self { start, end, alternative }
    }
}

impl From<Offer> for core::Offer {
    fn from(Offer { start, end, alternative }: Offer) -> Self {
        Self { start, end, alternative }
    }
}

impl From<core::Span> for Span {
    fn from(span: core::Span) -> Self {
        Self { first: span.start, last: span.end - 1 }
    }
}

pub(crate) fn unit_set(spans: &[Span]) -> Result<UnitSet> {
    let span = |&Span { first, last }: &Span| match first <= last {
        true => Ok(core::Span::new(first.min(u32::MAX - 1), last.saturating_add(1))),
        false => fail(Cause::BadAnswer, format!("named the units from {first} down to {last}")),
    };
    spans.iter().map(span).collect()
}

/// An elastic job may outlive its first process, whose id it has. Then another answers for it.
fn job(state: &State, id: u64) -> Result<&Job> {
    state.job(JobId(id)).or_else(|| state.processes(JobId(id)).next()).map_or_else(
        || fail(Cause::BadAnswer, format!("named job {id}, which the scheduler does not have")),
        Ok,
    )
}

fn job_text<'a>(job: &'a Job, key: &str) -> Option<&'a str> {
    match key.split_once('.') {
        None if key == "name" => Some(&job.attributes.name),
        None if key == "request" => Some(job.alternatives.first()?.request.text()),
        Some(("label", name)) => job.attributes.labels.get(name).map(String::as_str),
        Some(("type", name)) => job.attributes.types.get(name).map(String::as_str),
        _ => None,
    }
}

fn job_number(state: &State, job: &Job, key: &str) -> Option<f64> {
    match (key, key.split_once('.'), &job.state) {
        ("started", _, JobState::Running(booking)) => Some(booking.start as f64),
        ("begin", ..) => Some(job.attributes.begin? as f64),
        ("attempts", ..) => Some(job.attempts.into()),
        ("evictions", ..) => Some(job.evictions.into()),
        ("application", ..) => Some(state.application(job.id).0 as f64),
        ("originator", ..) => Some((state.application(job.id) == job.id).into()),
        ("nodes", ..) => Some(state.cluster().nodes_of(state.footprint(job.id)?).len() as f64),
        ("node", _, JobState::Running(booking)) => {
            Some(state.cluster().nodes_of(&booking.units).first()?.0.into())
        }
        ("whole-node", ..) => {
            Some(u8::from(job.alternatives.first()?.request.takes_whole(NODE)).into())
        }
        (_, Some(("asked", level)), _) => {
            Some(job.alternatives.first()?.request.count_of(level)? as f64)
        }
        (_, None, _) => crate::share::number(state, job, key),
        (_, Some(("count", level)), _) => Some(
            state
                .cluster()
                .amounts(state.footprint(job.id)?)
                .get(level)
                .map_or(0.0, |&count| count as f64),
        ),
        _ => job_text(job, key)
            .filter(|_| key.starts_with("label."))?
            .trim()
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite()),
    }
}

impl Host {
    /// Builds a list that may be long, metering each entry. `bytes` gives what one holds on the heap.
    fn list<T>(
        &mut self,
        entries: impl Iterator<Item = Result<T>>,
        bytes: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>> {
        let mut total = 0;
        let metered = |entry: Result<T>| {
            self.meter.check_if_ticked()?;
            self.entries_built += 1;
            total += (size_of::<T>() + entry.as_ref().map_or(0, &bytes)) as u64;
            self.check_answer(total).and(entry)
        };
        entries.map(metered).collect()
    }
}

impl Host {
    /// The state, with the key of a fact if that is what a policy asks for.
    fn state_and_fact<'a>(
        &mut self,
        kind: fn(String) -> Lookup,
        key: &'a str,
    ) -> Result<(Arc<State>, Option<&'a str>)> {
        let fact = key.strip_prefix("fact.");
        self.has_read_facts |= fact.is_some();
        self.look_up(kind, fact);
        Ok((Arc::clone(self.state()?), fact))
    }
}

fn fact<'a>(state: &'a State, key: Option<&str>, node: Option<&str>) -> Option<&'a Fact> {
    state.facts().get(key?, node, state.now())
}

fn text_bytes(text: &Option<String>) -> usize {
    text.as_ref().map_or(0, String::len)
}

impl types::Host for Host {}

impl cluster::Host for Host {
    fn now(&mut self) -> Result<i64> {
        Ok(self.state()?.now())
    }

    fn origin(&mut self) -> Result<i64> {
        Ok(self.state()?.origin())
    }

    fn text(&mut self, symbol: u32) -> Result<String> {
        let text = self.state()?.text(Symbol(symbol)).map(String::from);
        text.map_or_else(
            || fail(Cause::BadAnswer, format!("named symbol {symbol}, which stands for nothing")),
            Ok,
        )
    }

    fn capacity(&mut self, level: String) -> Result<u32> {
        Ok(self.state()?.cluster().capacity(&level))
    }

    fn total_units(&mut self) -> Result<u32> {
        Ok(self.state()?.cluster().units().len())
    }

    fn blocks(&mut self, level: String) -> Result<Vec<Span>> {
        let cluster = Arc::clone(self.state()?.cluster());
        self.list(cluster.blocks(&level).map(|block| Ok(block.into())), |_| 0)
    }

    fn running(&mut self) -> Result<Vec<types::Job>> {
        let state = Arc::clone(self.state()?);
        let running = state.running();
        self.list(running.filter_map(|job| Some(Ok((&state.summary(job.id)?).into()))), |_| 0)
    }

    fn waiting(&mut self, most: u32) -> Result<Vec<types::Job>> {
        let state = Arc::clone(self.state()?);
        let waiting =
            state.queued().filter(|job| job.state == JobState::Waiting).take(most as usize);
        self.list(waiting.filter_map(|job| Some(Ok((&state.summary(job.id)?).into()))), |_| 0)
    }

    fn job_nodes(&mut self, id: u64) -> Result<Vec<u32>> {
        let state = self.state()?;
        let nodes = state.suitable_nodes(job(state, id)?.id);
        self.list(nodes.into_iter().map(|node| Ok(node.0)), |_| 0)
    }

    fn job_texts(&mut self, jobs: Vec<u64>, key: String) -> Result<Vec<Option<String>>> {
        self.look_up(Lookup::Label, key.strip_prefix("label."));
        let state = Arc::clone(self.state()?);
        self.list(
            jobs.iter().map(|&id| Ok(job_text(job(&state, id)?, &key).map(String::from))),
            text_bytes,
        )
        .map(|texts| self.checked_for_jobs(&keys::JOB_TEXTS, &key, texts))
    }

    fn job_numbers(&mut self, jobs: Vec<u64>, key: String) -> Result<Vec<Option<f64>>> {
        self.look_up(Lookup::Label, key.strip_prefix("label."));
        let state = Arc::clone(self.state()?);
        self.list(jobs.iter().map(|&id| Ok(job_number(&state, job(&state, id)?, &key))), |_| 0)
            .map(|numbers| self.checked_for_jobs(&keys::JOB_NUMBERS, &key, numbers))
    }

    fn node_texts(&mut self, key: String) -> Result<Vec<Option<String>>> {
        let (state, fact_key) = self.state_and_fact(Lookup::NodeFact, &key)?;
        let cluster = state.cluster();
        let text = |node| match cluster.node_properties(node).get(&key) {
            Some(Value::Text(text)) => Some(text.clone()),
            _ if key == "name" => Some(cluster.node_name(node).into()),
            _ => {
                fact(&state, fact_key, Some(cluster.node_name(node))).map(|it| it.value.to_string())
            }
        };
        self.list(cluster.nodes().map(text).map(Ok), text_bytes)
            .map(|texts| self.checked_for_nodes(&keys::NODE_TEXTS, &key, texts))
    }

    fn node_numbers(&mut self, key: String) -> Result<Vec<Option<f64>>> {
        let (state, fact_key) = self.state_and_fact(Lookup::NodeFact, &key)?;
        let cluster = state.cluster();
        let number = |node| match cluster.node_properties(node).get(&key) {
            Some(Value::Number(number)) => Some(*number),
            _ => fact(&state, fact_key, Some(cluster.node_name(node)))?.number(),
        };
        Ok(self.checked_for_nodes(&keys::NODE_NUMBERS, &key, cluster.nodes().map(number).collect()))
    }

    fn site_number(&mut self, key: String) -> Result<Option<f64>> {
        let (state, fact_key) = self.state_and_fact(Lookup::Fact, &key)?;
        if let Some(level) = key.strip_prefix("capacity.") {
            return Ok(Some(state.cluster().total(level) as f64));
        }
        let number = fact(&state, fact_key, None).and_then(Fact::number);
        Ok(self.checked(&keys::SITE_NUMBER, &key, number))
    }

    fn site_text(&mut self, key: String) -> Result<Option<String>> {
        let (state, fact_key) = self.state_and_fact(Lookup::Fact, &key)?;
        Ok(match key.as_str() {
            "queues" => Some(crate::queues::names(state.tree())),
            "properties" => {
                let cluster = state.cluster();
                let names = cluster.nodes().flat_map(|node| cluster.node_properties(node).keys());
                Some(Vec::from_iter(BTreeSet::from_iter(names.map(String::as_str))).join("\n"))
            }
            key if let Some(level) = key.strip_prefix("within.") => {
                Some(state.cluster().leaves_within(level).join("\n"))
            }
            "time-zone" => state.zone().name().map(String::from),
            _ => self
                .checked(&keys::SITE_TEXT, &key, fact(&state, fact_key, None))
                .map(|fact| fact.value.to_string()),
        })
    }

    fn utc_offset(&mut self, at: i64) -> Result<i32> {
        Ok(self.state()?.zone().offset(at))
    }

    fn node_counts(&mut self, level: String, units: Vec<Span>) -> Result<Vec<u32>> {
        let counts = self.state()?.cluster().node_counts(&level, &unit_set(&units)?);
        self.list(counts.into_iter().map(Ok), |_| 0)
    }

    fn usage(
        &mut self,
        measure: String,
        by: String,
        since: i64,
        until: i64,
        queues: Option<Vec<u32>>,
    ) -> Result<Option<Vec<cluster::Tally>>> {
        let window = Window { start: since, end: until };
        let tallies =
            crate::ledger::tallies(self.state()?, &measure, &by, window, queues.as_deref());
        if tallies.is_none() {
            self.check_key(&keys::USAGE_MEASURES, &measure);
            self.check_key(&keys::USAGE_BY, &by);
        }
        tallies.map(|tallies| self.list(tallies.map(Ok), |_| 0)).transpose()
    }

    fn usage_sums(&mut self, query: cluster::UsageQuery) -> Result<Option<Vec<cluster::UsageSum>>> {
        let sums = crate::ledger::sums(self.state()?, &query);
        if sums.is_none() {
            self.check_key(&keys::SUMS_MEASURES, &query.measure);
            for key in &query.by {
                self.meter.check_if_ticked()?;
                self.check_key(&keys::SUMS_BY, key);
            }
        }
        sums.map(|sums| self.list(sums.map(Ok), |_| 0)).transpose()
    }

    fn accounts(&mut self) -> Result<Vec<cluster::Account>> {
        let state = Arc::clone(self.state()?);
        self.list(crate::accounts::all(&state).map(Ok), |account| size_of_val(&*account.members))
    }

    fn leaf_levels(&mut self) -> Result<Vec<String>> {
        let cluster = self.state()?.cluster();
        Ok(cluster.counts(&cluster.units().into()).into_keys().map(String::from).collect())
    }

    fn queue_parent(&mut self, queue: u32) -> Result<Option<u32>> {
        self.text(queue)?;
        Ok(self.state()?.queue_parent(Symbol(queue)).map(|parent| parent.0))
    }

    fn queue_number(&mut self, queue: u32, key: String) -> Result<Option<f64>> {
        let name = self.text(queue)?;
        let number = crate::queues::number(self.state()?.tree(), &name, &key);
        Ok(self.checked(&keys::QUEUE_NUMBER, &key, number))
    }

    fn queue_group(&mut self, queue: u32) -> Result<Vec<u32>> {
        self.text(queue)?;
        let group = self.state()?.queue_group(Symbol(queue));
        self.list(group.into_iter().map(|queue| Ok(queue.0)), |_| 0)
    }
}

impl Host {
    /// As the current call sees it.
    fn note(&mut self, key: &str) -> Result<Option<&[u8]>> {
        self.state()?;
        let stored = || self.state.as_ref()?.notes().get(&self.name, key);
        Ok(self.writes.get(key).map_or_else(stored, Option::as_deref))
    }

    fn charge_note(&mut self, bytes: usize) -> Result<()> {
        self.output.note_bytes += bytes as u64 + ENTRY_BYTES;
        if self.output.note_bytes > self.limits.returned.as_u64() {
            return fail(
                Cause::Limit,
                format!(
                    "left more than {} of notes in one cycle (limits.returned)",
                    self.limits.returned
                ),
            );
        }
        Ok(())
    }
}

impl notes::Host for Host {
    fn recall(&mut self, key: String) -> Result<Option<Vec<u8>>> {
        Ok(self.note(&key)?.map(Vec::from))
    }

    fn remember(&mut self, key: String, value: Option<Vec<u8>>) -> Result<()> {
        let (before, after) = (self.note(&key)?, NoteStore::cost(&key, value.as_deref()));
        let growth = after as i64 - NoteStore::cost(&key, before) as i64;
        self.store_growth += growth;
        let stored = self.state.as_ref().map_or(0, |state| state.notes().bytes(&self.name));
        if growth > 0
            && (stored as i64 + self.store_growth).max(0) as u64 > self.limits.notes.as_u64()
        {
            return fail(
                Cause::Limit,
                format!("remembered more than {} (limits.notes)", self.limits.notes),
            );
        }
        self.charge_note(after.max(key.len()))?;
        self.writes.insert(key, value);
        Ok(())
    }

    fn explain(&mut self, id: u64, remark: String) -> Result<()> {
        job(self.state()?, id)?;
        self.remark(JobId(id), excerpt(&remark, REMARK_CHARACTERS_MAX));
        Ok(())
    }

    fn wake(&mut self, at: i64) -> Result<()> {
        self.state()?;
        if !self.can_wake {
            return fail(Cause::Forbidden, "asked for a wake-up in the admit or the observe hook");
        }
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
        Ok(())
    }

    fn log(&mut self, level: notes::Level, message: String) -> Result<()> {
        self.charge_log(message.len())?;
        self.write_log(level, &message)
    }
}

impl board::Host for Host {
    fn is_forecast(&mut self) -> Result<bool> {
        Ok(self.board()?.is_forecast())
    }

    fn earliest(
        &mut self,
        job: u64,
        not_before: i64,
        not_after: Option<i64>,
    ) -> Result<Option<Offer>> {
        Ok(self.board()?.earliest(JobId(job), not_before, not_after)?.map(Offer::from))
    }

    fn next_startable(&mut self, start: u32, beside: Option<(u64, i64)>) -> Result<Option<u32>> {
        let (board, start) = (self.board()?, start as usize);
        let found = board.next_startable(start, beside.map(|(job, time)| (JobId(job), time)))?;
        let passed = found.unwrap_or(board.job_count()).saturating_sub(start);
        self.entries_built += passed as u64;
        Ok(found.map(|position| position as u32))
    }

    fn next_job(&mut self, after: Option<u64>, only_ready: bool) -> Result<Option<types::Job>> {
        self.entries_built += 1;
        Ok(self.board()?.next_job(after.map(JobId), only_ready)?.as_ref().map(types::Job::from))
    }

    fn next_bookable_job(&mut self, after: Option<u64>) -> Result<Option<types::Job>> {
        self.entries_built += 1;
        Ok(self.board()?.next_bookable_job(after.map(JobId))?.as_ref().map(types::Job::from))
    }

    fn next_startable_job(
        &mut self,
        after: Option<u64>,
        beside: Option<(u64, i64)>,
    ) -> Result<Option<types::Job>> {
        self.entries_built += 1;
        let beside = beside.map(|(job, time)| (JobId(job), time));
        let found = self.board()?.next_startable_job(after.map(JobId), beside)?;
        Ok(found.as_ref().map(types::Job::from))
    }

    fn next_job_before(
        &mut self,
        after: Option<u64>,
        time: i64,
    ) -> Result<Option<(types::Job, i64)>> {
        self.entries_built += 1;
        let found = self.board()?.next_job_before(after.map(JobId), time)?;
        Ok(found.map(|(job, soonest)| (types::Job::from(&job), soonest)))
    }

    fn book(&mut self, job: u64, offer: Offer) -> Result<()> {
        Ok(self.board()?.book(JobId(job), offer.into())?)
    }

    fn book_earliest(
        &mut self,
        job: u64,
        not_before: i64,
        not_after: Option<i64>,
    ) -> Result<Option<Offer>> {
        Ok(self.board()?.book_earliest(JobId(job), not_before, not_after)?.map(Offer::from))
    }

    fn book_on(&mut self, job: u64, offer: Offer, units: Vec<Span>) -> Result<()> {
        Ok(self.board()?.book_on(JobId(job), offer.into(), unit_set(&units)?)?)
    }

    fn fits_on(&mut self, job: u64, offer: Offer, units: Vec<Span>) -> Result<bool> {
        Ok(self.board()?.fits_on(JobId(job), offer.into(), &unit_set(&units)?)?)
    }

    fn unbook(&mut self, job: u64) -> Result<()> {
        Ok(self.board()?.unbook(JobId(job))?)
    }

    fn free(&mut self, start: i64, end: i64) -> Result<Vec<Span>> {
        self.free_units(None, Window { start, end })
    }

    fn free_for(&mut self, job: u64, start: i64, end: i64) -> Result<Vec<Span>> {
        self.free_units(Some(JobId(job)), Window { start, end })
    }
}

impl Host {
    fn free_units(&mut self, job: Option<JobId>, window: Window) -> Result<Vec<Span>> {
        Ok(self.board()?.free(job, window)?.spans().iter().map(|&span| span.into()).collect())
    }
}
