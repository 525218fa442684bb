//! The options that say what a job needs, as one request for nodes that each give the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use slotwise_core::{Filter, MEMORY_GIB, MEMORY_MIB, MIB_IN_GIB, NODE, Request, Term};

use super::filters;
use super::options::Given;
use super::values::{self, Resource, count};
use crate::script::error::{DirectiveError, Flaw};
use crate::script::offer::Offer;
use crate::script::translation::{Circumstances, Translation, Writer};

const CORE: &str = "core";
const GPU: &str = "gpu";
const MEMORY_OPTIONS: [&str; 3] = ["mem", "mem-per-cpu", "mem-per-gpu"];
/// The options that may be the cause of too many cores.
const CORE_OPTIONS: [&str; 6] =
    ["cpus-per-task", "ntasks-per-node", "ntasks", "cpus-per-gpu", "ntasks-per-gpu", "mincpus"];
/// The options that a script finds again in a variable, as they were given.
const ECHOED: [(&str, &str); 6] = [
    ("ntasks-per-node", "SLURM_NTASKS_PER_NODE"),
    ("ntasks-per-gpu", "SLURM_NTASKS_PER_GPU"),
    ("cpus-per-gpu", "SLURM_CPUS_PER_GPU"),
    ("gpus", "SLURM_GPUS"),
    ("gpus-per-node", "SLURM_GPUS_PER_NODE"),
    ("gpus-per-task", "SLURM_GPUS_PER_TASK"),
];

type Result<T> = std::result::Result<T, DirectiveError>;

/// Those options by name, each with its line.
#[derive(Default)]
pub(super) struct Asked(BTreeMap<&'static str, (usize, Given)>);

impl Asked {
    pub(super) fn add(&mut self, line: usize, option: Given) {
        let name = if option.name == "tasks-per-node" { "ntasks-per-node" } else { option.name };
        self.0.insert(name, (line, option));
    }

    fn read<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, Flaw>,
    ) -> Result<Option<T>> {
        let value = self.0.get(name).map(|(_, option)| parse(&option.value));
        value.transpose().map_err(|flaw| self.blame(&[name], flaw))
    }

    fn count(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.read(name, count)?.map(u64::from))
    }

    /// The first of these options that was given, or else any.
    fn first(&self, names: &[&str]) -> (usize, String) {
        let given = names.iter().find_map(|&name| self.0.get(name)).or(self.0.values().next());
        given.map(|(line, option)| (*line, option.to_string())).unwrap_or_default()
    }

    fn blame(&self, names: &[&str], flaw: Flaw) -> DirectiveError {
        let (line, directive) = self.first(names);
        DirectiveError { line, directive, flaw }
    }

    fn writer<'a>(&self, name: &str, translation: &'a mut Translation) -> Writer<'a> {
        let (line, directive) = self.first(&[name]);
        Writer { translation, line, directive }
    }
}

/// A request as it is put together.
struct Builder<'a> {
    asked: &'a Asked,
    offer: &'a Offer,
    translation: &'a mut Translation,
    nodes: u64,
    tasks_per_node: u64,
    /// What each node gives, by level.
    each: BTreeMap<String, u64>,
    filters: Vec<Filter>,
    is_exclusive: bool,
}

pub(super) fn translate(
    asked: &Asked,
    around: &Circumstances<'_>,
    translation: &mut Translation,
) -> Result<()> {
    let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    let nodes = asked.read("nodes", node_range)?.map_or(1, |(least, _)| least);
    let on_all_nodes = asked.count("ntasks-per-node")?.map(|each| each * nodes);
    translation.terms.tasks_per_node = asked.count("ntasks-per-node")?.map(narrow);
    translation.terms.cores_per_task = asked.count("cpus-per-task")?.map(narrow);
    translation.terms.tasks = asked.count("ntasks")?.or(on_all_nodes).map(narrow);
    if asked.0.is_empty() {
        return Ok(());
    }
    if around.has_request {
        let mut writer = asked.writer("nodes", translation);
        writer.note("and all else on nodes, cores, GPUs and memory is overridden by -l");
        return Ok(());
    }
    let (each, filters) = Default::default();
    let (offer, is_exclusive) = (around.offer, asked.0.contains_key("exclusive"));
    let mut builder = Builder {
        asked,
        offer,
        translation,
        nodes: 1,
        tasks_per_node: 1,
        each,
        filters,
        is_exclusive,
    };
    builder.spread(around.host)?;
    builder.add_devices()?;
    builder.add_cores()?;
    builder.add_memory()?;
    builder.filters.extend(asked.read("constraint", |text| filters::constraint(text, offer))?);
    let unlisted = |text: &str| filters::unlisted(text, offer, around.host);
    builder.filters.extend(asked.read("exclude", unlisted)?);
    let request = builder.finish()?;
    asked.writer("nodes", translation).set("request", request);
    for (name, variable) in ECHOED {
        translation.env.extend(asked.read(name, |value| Ok((variable.into(), value.into())))?);
    }
    Ok(())
}

/// Reads `LEAST[-MOST]`.
fn node_range(text: &str) -> std::result::Result<(u64, u64), Flaw> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let (least, most) = (count(least)?, count(most)?);
    if least > most {
        return Err(Flaw::Expected("the smaller number first"));
    }
    Ok((least.into(), most.into()))
}

impl Builder<'_> {
    fn most(&self, level: &str) -> u64 {
        self.offer.per_node.get(level).copied().unwrap_or(0).into()
    }

    fn has(&self, level: &str) -> u64 {
        self.each.get(level).copied().unwrap_or(0)
    }

    /// Has each node give at least `count` of a level, because of one of these options.
    fn need(&mut self, level: &str, count: u64, options: &[&str]) -> Result<()> {
        let (most, asked) = (self.most(level), count.max(self.has(level)));
        let what = match level {
            MEMORY_GIB => "GiB of memory on a node".into(),
            MEMORY_MIB => "MiB of memory on a node".into(),
            _ => format!("of `{level}` on a node"),
        };
        match most {
            _ if asked == 0 => {}
            0 => return Err(self.asked.blame(options, Flaw::NoLevel(level.into()))),
            _ if asked > most => {
                return Err(self.asked.blame(options, Flaw::TooMuch { asked, what, most }));
            }
            _ => drop(self.each.insert(level.into(), asked)),
        }
        Ok(())
    }

    /// Takes as few nodes as will do, and spreads the tasks evenly.
    fn spread(&mut self, machine: &str) -> Result<()> {
        let (asked, offer) = (self.asked, self.offer);
        let range = asked.read("nodes", node_range)?;
        let listed = asked.read("nodelist", |text| filters::listed(text, offer, machine))?;
        let (tasks, per_node) = (asked.count("ntasks")?, asked.count("ntasks-per-node")?);
        let room = (self.most(CORE) / asked.count("cpus-per-task")?.unwrap_or(1)).max(1);
        let existing = u64::from(offer.total.get(NODE).copied().unwrap_or(1));
        let for_tasks = match (tasks.unwrap_or(1), per_node) {
            (tasks, Some(per_node)) => tasks.div_ceil(per_node),
            (tasks, None) => tasks.div_ceil(room).min(existing),
        };
        let gpus = self.devices("gpus")?.iter().map(|it| u64::from(it.count)).sum::<u64>();
        let needed = for_tasks.max(gpus.div_ceil(self.most(GPU).max(1)).min(existing));
        self.nodes = match range {
            Some((least, most)) => needed.min(most).max(least),
            None => needed.max(listed.as_ref().map_or(1, |&(_, count)| count.into())),
        };
        if self.nodes > existing {
            let flaw = Flaw::TooMuch { asked: self.nodes, what: "nodes".into(), most: existing };
            return Err(asked.blame(&["nodes", "ntasks-per-node"], flaw));
        }
        self.filters.extend(listed.map(|(filter, _)| filter));
        self.tasks_per_node = tasks.map(|it| it.div_ceil(self.nodes)).or(per_node).unwrap_or(1);
        if tasks.is_none() && per_node.is_some() {
            self.translation.terms.tasks = u32::try_from(self.tasks_per_node * self.nodes).ok();
        }
        Ok(())
    }

    fn devices(&self, option: &str) -> Result<Vec<Resource>> {
        let named = |text: &str| match option {
            "gres" => text.into(),
            _ => format!("{GPU}:{}", text.replace(',', &format!(",{GPU}:"))),
        };
        Ok(self.asked.read(option, |text| values::resources(&named(text)))?.unwrap_or_default())
    }

    fn add_devices(&mut self) -> Result<()> {
        let shares = [
            ("gres", 1, 1),
            ("gpus-per-node", 1, 1),
            ("gpus", 1, self.nodes),
            ("gpus-per-task", self.tasks_per_node, 1),
        ];
        for (option, times, among) in shares {
            let mut sums = BTreeMap::<String, u64>::new();
            for Resource { name, kind, count } in self.devices(option)? {
                let sum = sums.entry(name.clone()).or_default();
                *sum += (u64::from(count) * times).div_ceil(among);
                self.need(&name, *sum, &[option])?;
                let Some(kind) = kind else { continue };
                let filter = filters::kind(&name, &kind, self.offer);
                match filter.map_err(|flaw| self.asked.blame(&[option], flaw))? {
                    Some(filter) => self.filters.push(filter),
                    None => self.asked.writer(option, self.translation).note(format_args!(
                        "gets any `{name}`: this cluster does not say what types it has"
                    )),
                }
            }
        }
        Ok(())
    }

    fn add_cores(&mut self) -> Result<()> {
        let (asked, gpus) = (self.asked, self.has(GPU));
        if let Some(per_gpu) = asked.count("ntasks-per-gpu")? {
            if asked.0.contains_key("ntasks") && gpus == 0 {
                self.need(GPU, self.tasks_per_node.div_ceil(per_gpu), &["ntasks-per-gpu"])?;
            } else {
                self.tasks_per_node = per_gpu * gpus.max(1);
                let tasks = self.tasks_per_node.saturating_mul(self.nodes);
                self.translation.terms.tasks = u32::try_from(tasks).ok();
            }
        }
        let for_tasks =
            self.tasks_per_node.saturating_mul(asked.count("cpus-per-task")?.unwrap_or(1));
        let for_gpus = self.has(GPU) * asked.count("cpus-per-gpu")?.unwrap_or(0);
        let cores = for_tasks.max(for_gpus).max(asked.count("mincpus")?.unwrap_or(0));
        let mut largest_first = CORE_OPTIONS;
        largest_first.sort_by_key(|name| Reverse(asked.count(name).ok().flatten()));
        self.need(CORE, cores, &largest_first)
    }

    fn add_memory(&mut self) -> Result<()> {
        let asked = self.asked;
        let mut given = MEMORY_OPTIONS.into_iter().filter(|&name| asked.0.contains_key(name));
        let Some(option) = given.next() else { return Ok(()) };
        if let Some(other) = given.next() {
            return Err(asked.blame(&[other], Flaw::Conflict(option)));
        }
        let size = asked.read(option, values::mebibytes)?.unwrap_or(0);
        let (variable, times) = match option {
            "mem" => ("SLURM_MEM_PER_NODE", 1),
            "mem-per-cpu" => ("SLURM_MEM_PER_CPU", self.has(CORE)),
            _ => ("SLURM_MEM_PER_GPU", self.has(GPU)),
        };
        self.translation.env.insert(variable.into(), size.to_string());
        self.translation.terms.mib_per_core = (option == "mem-per-cpu").then_some(size);
        let mut levels = [(MEMORY_MIB, 1), (MEMORY_GIB, MIB_IN_GIB.into())].into_iter();
        match levels.find(|(level, _)| self.most(level) > 0) {
            // No other job could run beside one that has all of a node's memory.
            _ if size == 0 => self.is_exclusive = true,
            _ if times == 0 => return Err(asked.blame(&[option], Flaw::Expected("--gpus too"))),
            Some((level, unit)) => {
                self.need(level, size.saturating_mul(times).div_ceil(unit), &[option])?;
            }
            None => asked
                .writer(option, self.translation)
                .note("has no effect: this cluster does not count memory"),
        }
        Ok(())
    }

    fn finish(self) -> Result<Request> {
        let inside = self.each.iter().map(|(level, &count)| Term::whole(level, count as u32));
        let mut parts = Vec::from_iter(inside);
        if self.offer.total.contains_key(NODE) {
            parts = vec![Term {
                filter: Some(Filter::all(self.filters)).filter(|it| *it != Filter::all([])),
                is_exclusive: self.is_exclusive,
                inside: parts,
                ..Term::whole(NODE, self.nodes as u32)
            }];
        } else if self.is_exclusive || !self.filters.is_empty() {
            let options = ["exclusive", "exclude", "mem"];
            return Err(self.asked.blame(&options, Flaw::NoLevel(NODE.into())));
        }
        let licences = self.asked.read("licenses", values::resources)?.unwrap_or_default();
        for Resource { name, count, .. } in licences.into_iter().filter(|it| it.count > 0) {
            if !self.offer.total.contains_key(&name) {
                return Err(self.asked.blame(&["licenses"], Flaw::NoLevel(name)));
            }
            parts.push(Term::whole(&name, count));
        }
        Ok(Request::new(parts))
    }
}
