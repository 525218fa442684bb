//! WASI 0.2 with nothing behind it, so that the runtimes of other languages load.
//!
//! There are no files, variables, arguments or input. The clocks show the cycle's time, randomness
//! is seeded, and output goes to the log. Nothing blocks. Any other function, which includes all
//! of the network, fails the call.

use slotwise_core::{Cause, split_mix};
use wasmtime::component::types::{ComponentInstance, ComponentItem};
use wasmtime::component::{ComponentType, Linker, LinkerInstance, Lower, Resource, ResourceType};
use wasmtime::{Engine, Result, StoreContextMut};

use crate::host::{Host, fail};

type Store<'a> = StoreContextMut<'a, Host>;

/// Every WASI resource. Its representation says all there is to know about it.
enum Thing {}
type Handle = Resource<Thing>;

const STDOUT: u32 = 0;
const STDERR: u32 = 1;
const STDIN: u32 = 2;
const READY: u32 = 3;
const TIMER: u32 = 4;

const NANOSECONDS: u64 = 1_000_000_000;
/// A sleep this short is over at once. Go's runtime takes a few before it says why it is dying.
const NAP_NANOSECONDS_MAX: u64 = 1_000_000;

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum StreamError {
    #[component(name = "last-operation-failed")]
    #[expect(dead_code, reason = "it must be here for the type to match")]
    Failed(Handle),
    #[component(name = "closed")]
    Closed,
}

type Streamed<T> = (std::result::Result<T, StreamError>,);

/// Defines all that a component imports from one WASI interface, under the name that it uses.
pub(crate) fn link(
    linker: &mut Linker<Host>,
    engine: &Engine,
    name: &str,
    imported: &ComponentInstance,
) -> Result<()> {
    let mut instance = linker.instance(name)?;
    let interface = name.split_once('@').map_or(name, |(interface, _)| interface);
    for (item, export) in imported.exports(engine) {
        match export.ty {
            ComponentItem::Resource(_) => {
                instance.resource(item, ResourceType::host::<Thing>(), |_, _| Ok(()))?
            }
            ComponentItem::ComponentFunc(_) => define(&mut instance, interface, item)?,
            _ => {}
        }
    }
    Ok(())
}

#[expect(clippy::too_many_lines, reason = "it is one table")]
fn define(instance: &mut LinkerInstance<'_, Host>, interface: &str, name: &str) -> Result<()> {
    macro_rules! answer {
        ($function:expr) => {
            instance.func_wrap(name, $function)
        };
        ($parameters:ty => $value:expr) => {
            instance.func_wrap(name, |_, _: $parameters| Ok(($value,)))
        };
    }
    let timer = |is_due| Ok((Handle::new_own(if is_due { READY } else { TIMER }),));
    match (interface.trim_start_matches("wasi:"), name.trim_start_matches("[method]")) {
        ("cli/environment", "get-environment") => answer!(() => Vec::<(String, String)>::new()),
        ("cli/environment", "get-arguments") => answer!(() => Vec::<String>::new()),
        ("cli/environment", "initial-cwd") => answer!(() => None::<String>),
        ("filesystem/preopens", "get-directories") => answer!(() => Vec::<(Handle, String)>::new()),
        (_, "get-terminal-stdin" | "get-terminal-stdout" | "get-terminal-stderr") => {
            answer!(() => None::<Handle>)
        }
        ("cli/stdout", "get-stdout") => answer!(() => Handle::new_own(STDOUT)),
        ("cli/stderr", "get-stderr") => answer!(() => Handle::new_own(STDERR)),
        ("cli/stdin", "get-stdin") => answer!(() => Handle::new_own(STDIN)),
        ("io/streams", "input-stream.read" | "input-stream.blocking-read") => {
            answer!((Handle, u64) => Err::<Vec<u8>, _>(StreamError::Closed))
        }
        ("io/streams", "input-stream.subscribe" | "output-stream.subscribe") => {
            answer!((Handle,) => Handle::new_own(READY))
        }
        ("io/streams", "output-stream.check-write") => {
            answer!((Handle,) => Ok::<u64, StreamError>(4096))
        }
        ("io/streams", "output-stream.flush" | "output-stream.blocking-flush") => {
            answer!((Handle,) => Ok::<(), StreamError>(()))
        }
        ("io/streams", "output-stream.write" | "output-stream.blocking-write-and-flush") => {
            answer!(write)
        }
        ("io/poll", "pollable.ready") => {
            answer!(|_, (pollable,): (Handle,)| Ok((pollable.rep() == READY,)))
        }
        ("io/poll", "pollable.block") => {
            answer!(|_, (pollable,): (Handle,)| poll(&[pollable]).map(drop))
        }
        ("io/poll", "poll") => answer!(|_, (pollables,): (Vec<Handle>,)| Ok((poll(&pollables)?,))),
        ("clocks/wall-clock", "now") => {
            answer!(|store: Store<'_>, ()| Ok((Datetime { seconds: now(&store), nanoseconds: 0 },)))
        }
        ("clocks/wall-clock", "resolution") => {
            answer!(() => Datetime { seconds: 1, nanoseconds: 0 })
        }
        ("clocks/monotonic-clock", "now") => {
            answer!(|store: Store<'_>, ()| Ok((now(&store).saturating_mul(NANOSECONDS),)))
        }
        ("clocks/monotonic-clock", "resolution") => answer!(() => NANOSECONDS),
        ("clocks/monotonic-clock", "subscribe-duration") => {
            answer!(move |_, (length,): (u64,)| timer(length <= NAP_NANOSECONDS_MAX))
        }
        ("clocks/monotonic-clock", "subscribe-instant") => {
            answer!(move |store: Store<'_>, (when,): (u64,)| timer(
                when <= now(&store).saturating_mul(NANOSECONDS)
            ))
        }
        (_, "get-random-u64" | "get-insecure-random-u64") => {
            answer!(|mut store: Store<'_>, ()| Ok((split_mix(&mut store.data_mut().dice),)))
        }
        (_, "get-random-bytes" | "get-insecure-random-bytes") => answer!(random_bytes),
        // It seeds hash tables once for each instance, so it must not depend on when that began.
        ("random/insecure-seed", "insecure-seed") => answer!(() => (0u64, 0u64)),
        (interface, function) => {
            let message = match interface.split('/').next() {
                Some("sockets" | "http") => {
                    "tried to use the network, which policies may not".into()
                }
                _ if interface == "cli/exit" => "tried to exit".into(),
                _ => format!("called `{function}` of wasi:{interface}, which policies may not"),
            };
            instance.func_new(name, move |_, _, _, _| fail(Cause::Forbidden, message.clone()))
        }
    }
}

fn now(store: &Store<'_>) -> u64 {
    store.data().state.as_ref().map_or(0, |state| state.now().max(0) as u64)
}

fn write(mut store: Store<'_>, (stream, bytes): (Handle, Vec<u8>)) -> Result<Streamed<()>> {
    let (host, stream) = (store.data_mut(), usize::from(stream.rep() == STDERR));
    host.charge_log(bytes.len())?;
    host.open_lines[stream].extend(&bytes);
    if bytes.contains(&b'\n') {
        host.flush_stream(stream, false)?;
    }
    Ok((Ok(()),))
}

fn poll(pollables: &[Handle]) -> Result<Vec<u32>> {
    let ready: Vec<u32> = (0..)
        .zip(pollables)
        .filter(|(_, pollable)| pollable.rep() == READY)
        .map(|(index, _)| index)
        .collect();
    if ready.is_empty() {
        fail(Cause::Forbidden, "tried to sleep, which policies may not")
    } else {
        Ok(ready)
    }
}

fn random_bytes(mut store: Store<'_>, (length,): (u64,)) -> Result<(Vec<u8>,)> {
    let host = store.data_mut();
    host.check_answer(length)?;
    let mut bytes = vec![0; length as usize];
    for chunk in bytes.chunks_mut(8) {
        host.meter.check_if_ticked()?;
        chunk.copy_from_slice(&split_mix(&mut host.dice).to_le_bytes()[..chunk.len()]);
    }
    Ok((bytes,))
}
