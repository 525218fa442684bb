//! From the names in a file to policy instances.

use std::any::Any;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use slotwise_core::{self as core, Hook, Interrupt, Policies, PolicyInstance, PolicySet, Queue};
use slotwise_formats::policy::{
    Choice, OnFailure, PolicyConfig, PolicyTable, default_plugin, queue_tree,
};
use slotwise_formats::text::suggest;

use crate::guest::{Export, Guest, Runner};
use crate::hooks::{Apportion, Ended, Judge, JudgeJobs, Plan, Rank, RankVictims, Review, Score};
use crate::plugin::PLUGIN_BYTES_MAX;
use crate::{BUNDLED, Digest, LoadError, Plugin, Sandbox, UnknownKeys, Usage, bundled_names};

/// A plugin that was chosen for a hook.
#[derive(Clone)]
pub struct LoadedPolicy {
    /// An index into [`Policies::sets`].
    pub policy_set: usize,
    /// The hook.
    pub hook: Hook,
    /// How it was chosen.
    pub choice: Choice,
    /// The plugin.
    pub plugin: Arc<Plugin>,
    /// What it has cost in this instance.
    pub usage: Arc<Usage>,
}

/// Policies for the core, and a view of them for everyone else.
pub struct ActivePolicies {
    /// The policies.
    pub policies: Policies,
    /// Each of them but the fallbacks.
    pub loaded: Vec<LoadedPolicy>,
}

/// Loads plugins, each one once, and instantiates them. A clone shares what is loaded so far.
#[derive(Clone)]
pub struct PolicyLoader {
    sandbox: Sandbox,
    /// By the [`source`](Choice::source) of what chose them.
    plugins: BTreeMap<String, Arc<Plugin>>,
    unknown_keys: UnknownKeys,
}

impl PolicyLoader {
    /// A loader that has loaded nothing yet.
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, plugins: BTreeMap::new(), unknown_keys: UnknownKeys::default() }
    }

    /// What its instances, and those of its clones, have asked for in vain.
    pub fn unknown_keys(&self) -> &UnknownKeys {
        &self.unknown_keys
    }

    /// The limits that its plugins run under.
    pub fn limits(&self) -> &slotwise_formats::policy::Limits {
        &self.sandbox.limits
    }

    /// The bytes of the bundled plugin or the file that a choice names.
    pub fn read(choice: &Choice) -> Result<Vec<u8>, LoadError> {
        let Some(path) = choice.path() else {
            if choice.plugin == Choice::JOB_SUBMIT {
                return Ok(Vec::new());
            }
            let unknown = || LoadError::NotBundled(suggest(&choice.plugin, bundled_names()));
            return BUNDLED
                .iter()
                .find(|&&(name, _)| name == choice.plugin)
                .map(|(_, bytes)| bytes.to_vec())
                .ok_or_else(unknown);
        };
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(PLUGIN_BYTES_MAX + 1).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(LoadError::Unreadable)
    }

    /// Loads `bytes` as the plugin that a choice names, in place of whatever is in its file.
    pub fn provide(&mut self, choice: &Choice, bytes: &[u8]) -> Result<Arc<Plugin>, LoadError> {
        Digest::of(bytes).check_pin(choice)?;
        let plugin = Plugin::load_chosen(&self.sandbox, choice, bytes)?;
        self.plugins.insert(choice.source(), Arc::clone(&plugin));
        Ok(plugin)
    }

    /// The plugin that a choice names.
    pub fn plugin(&mut self, choice: &Choice) -> Result<Arc<Plugin>, LoadError> {
        match self.plugins.get(&choice.source()) {
            Some(known) => known.digest().check_pin(choice).map(|()| Arc::clone(known)),
            None => self.provide(choice, &Self::read(choice)?),
        }
    }

    /// Fresh instances of all that the configuration names. Queues that choose the same plugin and
    /// settings for a hook share its instance.
    pub fn instantiate(
        &mut self,
        policy_config: &PolicyConfig,
    ) -> Result<ActivePolicies, LoadError> {
        let tree = Arc::new(
            queue_tree(&policy_config.queues, None)
                .map_err(|error| LoadError::Queues(error.into()))?,
        );
        let mut tables = vec![&policy_config.policy];
        let mut queues = BTreeMap::new();
        for (name, queue) in &policy_config.queues {
            let own = queue
                .policy
                .share
                .as_ref()
                .filter(|_| queue.policy.share != policy_config.policy.share);
            if let Some(choice) = own.and_then(|choices| choices.0.first()) {
                let fix =
                    "one share policy decides for all queues; name it in `policy`, not in a queue";
                return Err(LoadError::Misplaced(fix).of(Hook::Share, choice));
            }
            let policy_set =
                tables.iter().position(|&table| *table == queue.policy).unwrap_or(tables.len());
            if policy_set == tables.len() {
                tables.push(&queue.policy);
            }
            queues.insert(name.clone(), Queue { priority: queue.priority, policy_set });
        }
        let interrupt = Interrupt::default();
        let mut active_policies = ActivePolicies {
            policies: Policies {
                queues,
                tree,
                interrupt: interrupt.clone(),
                ..Policies::default()
            },
            loaded: Vec::new(),
        };
        let (mut runners, defer_calls) = (Runners::new(), defer_calls(&tables)?);
        for (policy_set, table) in tables.into_iter().enumerate() {
            let mut instantiator = Instantiator {
                policy_loader: self,
                policy_set,
                interrupt: &interrupt,
                runners: &mut runners,
                defer_calls: &defer_calls,
                loaded: Vec::new(),
            };
            active_policies.policies.sets.push(instantiator.policy_set(table.clone())?);
            active_policies.loaded.extend(instantiator.loaded);
        }
        Ok(active_policies)
    }
}

/// The `defer` policies of all tables, each once, in an order that every chain keeps to.
fn defer_calls<'a>(tables: &[&'a PolicyTable]) -> Result<Vec<&'a Choice>, LoadError> {
    let chains = tables.iter().flat_map(|table| &table.defer);
    let mut chains = Vec::from_iter(chains.map(|chain| Vec::from_iter(&chain.0)));
    let mut calls = Vec::new();
    while let Some(&waiting) = chains.iter().flatten().next() {
        let follows_another = |call: &Choice| {
            chains.iter().any(|chain| chain.iter().position(|it| is_same_call(it, call)) > Some(0))
        };
        let Some(&next) = chains.iter().flatten().find(|call| !follows_another(call)) else {
            let fix = "is called once for all queues, but their chains disagree on the order; \
                       name the defer policies in the same order everywhere";
            return Err(LoadError::Misplaced(fix).of(Hook::Defer, waiting));
        };
        for chain in &mut chains {
            chain.retain(|call| !is_same_call(call, next));
        }
        calls.push(next);
    }
    Ok(calls)
}

fn is_same_call(one: &Choice, other: &Choice) -> bool {
    (&one.plugin, &one.settings) == (&other.plugin, &other.settings)
}

/// Each is a [`Runner`] of its hook, by whether it is a fallback, its plugin and its settings.
type Runners = BTreeMap<(Hook, bool, String, String), Arc<dyn Any + Send + Sync>>;

type DeferCall = (usize, PolicyInstance<dyn core::Defer>);

/// Makes the instances of one policy set.
struct Instantiator<'a> {
    policy_loader: &'a mut PolicyLoader,
    policy_set: usize,
    interrupt: &'a Interrupt,
    runners: &'a mut Runners,
    defer_calls: &'a [&'a Choice],
    loaded: Vec<LoadedPolicy>,
}

impl Instantiator<'_> {
    fn policy_set(&mut self, mut table: PolicyTable) -> Result<PolicySet, LoadError> {
        let backoff = self.policy_loader.sandbox.limits.backoff();
        let mut order = Vec::new();
        for choice in table.choices(Hook::Order) {
            order.push((
                choice.weight.unwrap_or(1.0),
                PolicyInstance::new(self.instance::<Score>(choice)? as _, backoff),
            ));
        }
        Ok(PolicySet {
            order,
            order_fallback: PolicyInstance::new(self.fallback::<Score>()?, backoff),
            place: PolicyInstance::new(
                self.instance::<Plan>(only(&mut table, Hook::Place)?)?,
                backoff,
            ),
            watchdog: Default::default(),
            place_fallback: PolicyInstance::new(self.fallback::<Plan>()?, backoff),
            select: self
                .instance_if_any::<Rank>(&mut table)?
                .map(|guest| PolicyInstance::new(guest as _, backoff)),
            depend: self.depend_chain(&mut table)?,
            defer: self.defer_chain(&mut table)?,
            admit: self.chain::<Review, _>(&mut table, |guest| guest as _)?,
            preempt: PolicyInstance::new(
                self.instance::<RankVictims>(only(&mut table, Hook::Preempt)?)?,
                backoff,
            ),
            preempt_fallback: PolicyInstance::new(self.fallback::<RankVictims>()?, backoff),
            share: PolicyInstance::new(
                self.instance::<Apportion>(only(&mut table, Hook::Share)?)?,
                backoff,
            ),
            share_fallback: PolicyInstance::new(self.fallback::<Apportion>()?, backoff),
            observers: self
                .observers(&mut table)?
                .into_iter()
                .map(|observer| PolicyInstance::new(observer, backoff))
                .collect(),
            on_failure: if table.on_failure == Some(OnFailure::Pause) {
                core::OnFailure::Pause
            } else {
                core::OnFailure::Fallback
            },
            wait_limit: table.wait_limit.map(|limit| limit.0),
            queue_depth: table.queue_depth,
            eviction: table.eviction.into(),
        })
    }

    /// Only the first set, which is that of most queues, has its instances made ahead of their use.
    fn guest<E: Export>(
        &mut self,
        choice: &Choice,
        is_fallback: bool,
    ) -> Result<(Arc<Plugin>, Box<Guest<E>>), LoadError> {
        let mut guest = || {
            if choice.plugin == Choice::NONE {
                return Err(LoadError::Misplaced(
                    "there is no policy here to take settings or to decide; name one",
                ));
            }
            let plugin = self.policy_loader.plugin(choice)?;
            plugin.function(E::HOOK.name(), E::FUNCTION)?;
            let settings = plugin.settings(&choice.settings)?;
            let key = (E::HOOK, is_fallback, choice.plugin.clone(), settings.clone());
            let known = self.runners.get(&key).and_then(|it| Arc::clone(it).downcast().ok());
            let runner: Arc<Runner<E>> = match known {
                Some(runner) => runner,
                None => {
                    let (interrupt, is_kept) = (self.interrupt.clone(), self.policy_set == 0);
                    let keys = self.policy_loader.unknown_keys.clone();
                    Arc::new(Runner::new(Arc::clone(&plugin), settings, interrupt, keys, is_kept)?)
                }
            };
            self.runners.insert(key, Arc::clone(&runner) as _);
            Ok((plugin, Box::new(Guest::new(runner))))
        };
        guest().map_err(|error| error.of(E::HOOK, choice))
    }

    fn fallback<E: Export>(&mut self) -> Result<Box<Guest<E>>, LoadError> {
        Ok(self.guest(&Choice::of(default_plugin(E::HOOK)), true)?.1)
    }

    fn instance<E: Export>(&mut self, choice: &Choice) -> Result<Box<Guest<E>>, LoadError> {
        let (plugin, guest) = self.guest::<E>(choice, false)?;
        let (policy_set, usage) = (self.policy_set, Arc::clone(&guest.usage));
        self.loaded.push(LoadedPolicy {
            policy_set,
            hook: E::HOOK,
            choice: choice.clone(),
            plugin,
            usage,
        });
        Ok(guest)
    }

    fn instance_if_any<E: Export>(
        &mut self,
        table: &mut PolicyTable,
    ) -> Result<Option<Box<Guest<E>>>, LoadError> {
        let choice = Some(only(table, E::HOOK)?).filter(|choice| !choice.is_none());
        choice.map(|choice| self.instance(choice)).transpose()
    }

    /// The policies of a hook that asks each of them in turn.
    fn chain<E: Export, P: core::Policy + ?Sized>(
        &mut self,
        table: &mut PolicyTable,
        as_policy: fn(Box<Guest<E>>) -> Box<P>,
    ) -> Result<Vec<PolicyInstance<P>>, LoadError> {
        let backoff = self.policy_loader.sandbox.limits.backoff();
        let chosen = table.choices(E::HOOK).iter().filter(|choice| !choice.is_none());
        chosen.map(|it| Ok(PolicyInstance::new(as_policy(self.instance(it)?), backoff))).collect()
    }

    fn depend_chain(
        &mut self,
        table: &mut PolicyTable,
    ) -> Result<Vec<PolicyInstance<dyn core::Depend>>, LoadError> {
        let chain = self.chain::<Judge, dyn core::Depend>(table, |guest| guest)?;
        if chain.is_empty() {
            let fix = "dependencies need a policy to judge them; name one, such as `standard`";
            return Err(LoadError::Misplaced(fix).of(Hook::Depend, &Choice::of(Choice::NONE)));
        }
        Ok(chain)
    }

    fn defer_chain(&mut self, table: &mut PolicyTable) -> Result<Vec<DeferCall>, LoadError> {
        let chain = self.chain::<JudgeJobs, dyn core::Defer>(table, |guest| guest)?;
        let chosen = table.choices(Hook::Defer).iter().filter(|choice| !choice.is_none());
        let calls = chosen.map(|choice| {
            let call = self.defer_calls.iter().position(|known| is_same_call(known, choice));
            call.expect("the calls are those of all tables")
        });
        Ok(calls.zip(chain).collect())
    }

    /// The chosen observer, and each instantiated plugin that can observe, once for each name.
    fn observers(
        &mut self,
        table: &mut PolicyTable,
    ) -> Result<Vec<Box<dyn core::Observe>>, LoadError> {
        let mut observers = Vec::<Box<dyn core::Observe>>::from_iter(
            self.instance_if_any::<Ended>(table)?.map(|guest| guest as _),
        );
        for LoadedPolicy { choice, plugin, .. } in self.loaded.clone() {
            let is_same = |other: &LoadedPolicy| {
                other.hook == Hook::Observe
                    && other.plugin.description().name == plugin.description().name
            };
            if plugin.hooks().any(|hook| hook == Hook::Observe) && !self.loaded.iter().any(is_same)
            {
                observers.push(self.instance::<Ended>(&choice)?);
            }
        }
        Ok(observers)
    }
}

fn only(table: &mut PolicyTable, hook: Hook) -> Result<&Choice, LoadError> {
    match table.choices(hook).as_slice() {
        [only] => Ok(only),
        several => {
            Err(LoadError::Misplaced("this hook takes no list; name one policy")
                .of(hook, &several[0]))
        }
    }
}
