//! What [`plugin!`](crate::plugin) expands to.

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::bindings::admit::exports::slotwise::policy::admit::Admission;
use crate::{Shortcut, notes};

/// Exports a type as a plugin with the given hooks: `plugin!(MyPolicy: order, place)`.
///
/// The type implements `Default`, `Serialize`, `Deserialize` and each hook's trait. The plugin's
/// name, version and summary are those of its Cargo package. Any [`Shortcut`]s follow a semicolon:
/// `plugin!(MyPolicy: order; LastingScores)`.
#[macro_export]
macro_rules! plugin {
    ($policy:ty: $($hook:ident),+ $(,)? $(; $($shortcut:ident),+ $(,)?)?) => {
        #[allow(unsafe_code, dead_code, reason = "exports are generated, and exist only in WebAssembly")]
        const _: () = {
            struct Exported;

            ::std::thread_local!(static POLICY: ::std::cell::RefCell<$policy> = Default::default());

            impl $crate::bindings::base::exports::slotwise::policy::plugin::Guest for Exported {
                fn describe() -> String {
                    $crate::export::describe::<$policy>(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION"), &[$($($crate::Shortcut::$shortcut),+)?])
                }

                fn configure(settings: String) -> ::std::result::Result<(), String> {
                    $crate::export::configure(&settings).map(|policy| POLICY.set(policy))
                }
            }

            #[cfg(target_arch = "wasm32")]
            $crate::bindings::base::export_base!(Exported with_types_in $crate::bindings::base);
            $($crate::export_hook!($hook);)+
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_hook {
    (order) => {
        $crate::export_hook!(order, export_order, |policy| score(jobs: Vec<$crate::Job>) -> Vec<f64> {
            $crate::Order::score(policy, &jobs)
        });
    };
    (place) => {
        $crate::export_hook!(place, export_place, |policy| plan(jobs: Vec<$crate::Job>) -> () {
            $crate::Place::plan(policy, &jobs)
        });
    };
    (select) => {
        $crate::export_hook!(select, export_select, |policy| rank(job: $crate::Job, candidates: Vec<$crate::Candidate>) -> Vec<f64> {
            $crate::Select::rank(policy, &job, &candidates)
        });
    };
    (depend) => {
        $crate::export_hook!(depend, export_depend, |policy| judge(edges: Vec<$crate::Edge>) -> Vec<$crate::Verdict> {
            edges.iter().map(|edge| $crate::Depend::judge(policy, edge)).collect::<$crate::Result<_>>()
        });
    };
    (admit) => {
        $crate::export_hook!(admit, export_admit, |policy| review(submission: String) -> $crate::export::Admission {
            $crate::export::review(policy, &submission)
        });
    };
    (observe) => {
        $crate::export_hook!(observe, export_observe, |policy| ended(observations: Vec<$crate::Observation>) -> () {
            $crate::Observe::ended(policy, &observations)
        });
    };
    (preempt) => {
        $crate::export_hook!(preempt, export_preempt, |policy| rank_victims(needy: Option<$crate::Job>, candidates: Vec<$crate::Job>) -> Vec<f64> {
            $crate::Preempt::rank_victims(policy, needy.as_ref(), &candidates)
        });
    };
    (share) => {
        $crate::export_hook!(share, export_share, |policy| apportion(jobs: Vec<$crate::ElasticJob>, open: Vec<$crate::Span>) -> Vec<$crate::Decision> {
            $crate::Share::apportion(policy, &jobs, &open)
        });
    };
    (defer) => {
        $crate::export_hook!(defer, export_defer, |policy| judge(jobs: Vec<$crate::Job>) -> Vec<$crate::Deferral> {
            $crate::Defer::defer(policy, &jobs)
        });
    };
    ($hook:ident, $export:ident, |$policy:ident| $function:ident($($name:ident: $type:ty),*) -> $answer:ty { $call:expr }) => {
        impl $crate::bindings::$hook::exports::slotwise::policy::$hook::Guest for Exported {
            fn $function($($name: $type),*) -> ::std::result::Result<$answer, String> {
                POLICY.with_borrow_mut(|$policy| $call).map_err(|error| error.to_string())
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::$hook::$export!(Exported with_types_in $crate::bindings::$hook);
    };
}

#[derive(Serialize)]
struct Description<'a, P> {
    name: &'a str,
    version: &'a str,
    summary: &'a str,
    settings: P,
    shortcuts: &'a [Shortcut],
}

/// The JSON that `plugin.describe` returns.
pub fn describe<P: Default + Serialize>(
    name: &str,
    version: &str,
    summary: &str,
    shortcuts: &[Shortcut],
) -> String {
    let description = Description { name, version, summary, settings: P::default(), shortcuts };
    serde_json::to_string(&description).expect("settings must be expressible in JSON")
}

/// The policy with these settings. From here on, a panic's message reaches the host.
pub fn configure<P: DeserializeOwned>(settings: &str) -> Result<P, String> {
    std::panic::set_hook(Box::new(|panic| notes::log(notes::Level::Error, &panic.to_string())));
    serde_json::from_str(settings).map_err(|error| {
        // The place is one in the host's JSON, which the user never saw.
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
    })
}

/// Calls the `admit` hook with JSON on both sides.
pub fn review(policy: &mut impl crate::Admit, submission: &str) -> crate::Result<Admission> {
    Ok(match policy.review(&serde_json::from_str(submission)?)? {
        crate::Admission::Accept => Admission::Accept,
        crate::Admission::Amend(amendment) => Admission::Amend(serde_json::to_string(&amendment)?),
        crate::Admission::Refuse(message) => Admission::Refuse(message),
    })
}
