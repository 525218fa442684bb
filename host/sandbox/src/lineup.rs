//! From the names in a file to policies in their seats.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use slotwise_core::{self as core, DEFAULT_QUEUE, Hook, Policies, PolicySet, Queue, Seat};
use slotwise_formats::policy::{Choice, Lineup, OnFailure, PolicyTable, default_plugin};
use slotwise_formats::text::{excerpt, suggest};

use crate::guest::{Export, Guest};
use crate::hooks::{Judge, Plan, Rank, Score};
use crate::plugin::PLUGIN_BYTES_MAX;
use crate::{BUNDLED, Digest, LoadError, Plugin, Sandbox};

/// A plugin that decides a hook for a queue.
#[derive(Clone)]
pub struct Seated {
    /// The queue's name.
    pub queue: String,
    /// The hook.
    pub hook: Hook,
    /// The plugin.
    pub plugin: Arc<Plugin>,
}

/// Loads plugins, each one once, and seats them.
pub struct Seating {
    sandbox: Sandbox,
    /// By the name or path that chose them.
    plugins: BTreeMap<String, Arc<Plugin>>,
}

impl Seating {
    /// A seating that has loaded nothing yet.
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, plugins: BTreeMap::new() }
    }

    /// The bytes of the bundled plugin or the file that a choice names.
    pub fn read(choice: &Choice) -> Result<Vec<u8>, LoadError> {
        let Some(path) = choice.path() else {
            let unknown = || {
                LoadError::NotBundled(suggest(
                    &choice.plugin,
                    BUNDLED.iter().map(|&(name, _)| name),
                ))
            };
            return BUNDLED
                .iter()
                .find(|&&(name, _)| name == choice.plugin)
                .map(|(_, bytes)| bytes.to_vec())
                .ok_or_else(unknown);
        };
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(PLUGIN_BYTES_MAX + 1).read_to_end(&mut bytes));
        read.map_err(LoadError::Unreadable)?;
        Ok(bytes)
    }

    /// The plugin that a choice names.
    pub fn plugin(&mut self, choice: &Choice) -> Result<Arc<Plugin>, LoadError> {
        let check = |found: &Digest| match choice.digest.as_ref().filter(|pinned| !found.is(pinned))
        {
            Some(pinned) => {
                Err(LoadError::WrongDigest { found: found.clone(), pinned: excerpt(pinned, 80) })
            }
            None => Ok(()),
        };
        if let Some(known) = self.plugins.get(&choice.plugin) {
            return check(known.digest()).map(|()| Arc::clone(known));
        }
        let bytes = Self::read(choice)?;
        check(&Digest::of(&bytes))?;
        let plugin = Plugin::load(&self.sandbox, &bytes)?;
        self.plugins.insert(choice.plugin.clone(), Arc::clone(&plugin));
        Ok(plugin)
    }

    /// Fresh instances of all that the lineup names. Queues with equal tables share theirs.
    pub fn policies(&mut self, lineup: &Lineup) -> Result<Policies, LoadError> {
        let mut tables = vec![&lineup.policy];
        let mut queues = BTreeMap::new();
        for (name, queue) in &lineup.queues {
            let policy_set =
                tables.iter().position(|&table| *table == queue.policy).unwrap_or(tables.len());
            tables.extend((policy_set == tables.len()).then_some(&queue.policy));
            queues.insert(name.clone(), Queue { priority: queue.priority, policy_set });
        }
        let sets = tables
            .into_iter()
            .map(|table| self.policy_set(table.clone()))
            .collect::<Result<_, _>>()?;
        Ok(Policies { sets, queues })
    }

    /// Who decides each hook of each queue, the default queue included.
    pub fn seated(&mut self, lineup: &Lineup) -> Result<Vec<Seated>, LoadError> {
        let mut tables: BTreeMap<&str, &PolicyTable> = [(DEFAULT_QUEUE, &lineup.policy)].into();
        tables.extend(lineup.queues.iter().map(|(name, queue)| (name.as_str(), &queue.policy)));
        let mut seated = Vec::new();
        for ((queue, table), hook) in
            tables.iter().flat_map(|table| Hook::ALL.map(|hook| (table, hook)))
        {
            for choice in
                (*table).clone().choices(hook).iter().filter(|choice| choice.plugin != Choice::NONE)
            {
                seated.push(Seated {
                    queue: queue.to_string(),
                    hook,
                    plugin: self.plugin(choice)?,
                });
            }
        }
        Ok(seated)
    }

    fn policy_set(&mut self, mut table: PolicyTable) -> Result<PolicySet, LoadError> {
        let backoff = self.sandbox.limits.backoff();
        let mut order = Vec::new();
        for choice in table.choices(Hook::Order) {
            order.push((
                choice.weight.unwrap_or(1.0),
                Seat::<dyn core::Order>::new(self.guest::<Score>(choice)?, backoff),
            ));
        }
        let fallback = |hook| Choice::of(default_plugin(hook));
        let select = Some(only(&mut table, Hook::Select)?)
            .filter(|choice| **choice != Choice::of(Choice::NONE));
        Ok(PolicySet {
            select: select
                .map(|choice| self.guest::<Rank>(choice))
                .transpose()?
                .map(|guest| Seat::new(guest as _, backoff)),
            order,
            order_fallback: Seat::new(self.guest::<Score>(&fallback(Hook::Order))?, backoff),
            place: Seat::new(self.guest::<Plan>(only(&mut table, Hook::Place)?)?, backoff),
            place_fallback: Seat::new(self.guest::<Plan>(&fallback(Hook::Place))?, backoff),
            depend: Seat::new(self.guest::<Judge>(only(&mut table, Hook::Depend)?)?, backoff),
            on_failure: if table.on_failure == Some(OnFailure::Pause) {
                core::OnFailure::Pause
            } else {
                core::OnFailure::Fallback
            },
            wait_limit: table.wait_limit.map(|limit| limit.0),
        })
    }

    fn guest<E: Export>(&mut self, choice: &Choice) -> Result<Box<Guest<E>>, LoadError> {
        if choice.plugin == Choice::NONE {
            return Err(blame(
                E::HOOK,
                choice,
                LoadError::Misplaced(
                    "there is no policy here to take settings or to decide; name one",
                ),
            ));
        }
        let guest = self.plugin(choice).and_then(|plugin| {
            plugin.function(E::HOOK.name(), E::FUNCTION)?;
            Guest::new(Arc::clone(&plugin), plugin.settings(&choice.settings)?)
        });
        guest.map(Box::new).map_err(|error| blame(E::HOOK, choice, error))
    }
}

fn only(table: &mut PolicyTable, hook: Hook) -> Result<&Choice, LoadError> {
    match table.choices(hook).as_slice() {
        [only] => Ok(only),
        several => Err(blame(
            hook,
            &several[0],
            LoadError::Misplaced("only order policies can be blended; name one policy"),
        )),
    }
}

fn blame(hook: Hook, choice: &Choice, error: LoadError) -> LoadError {
    LoadError::Chosen { hook, plugin: excerpt(&choice.plugin, 300), cause: Box::new(error) }
}
