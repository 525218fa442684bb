//! Electing one of the replicas by a Lease.
//!
//! No two clocks are compared. A standby takes the Lease once it has seen it unchanged for its whole
//! duration, and a leader stops two thirds of that time after it sent its last renewal.

use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use kube::Client;
use kube::api::{GetParams, PostParams};
use kube::core::Request;
use serde_json::{Value, json};
use slotwise_formats::engine::Kubernetes;
use slotwise_formats::text::excerpt;
use tokio::sync::watch;

use super::api::{self, CALL_TIMEOUT, CONFLICT, Failure, NOT_FOUND, answer};

const NAMESPACE: &str = "slotwise";
/// How often a replica that does not hold the Lease looks at it.
const POLL: Duration = Duration::from_millis(500);
/// The same, while it has no right to.
const POLL_ALONE: Duration = Duration::from_secs(2);

/// A time in which no other replica has led.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Term {
    /// How often this replica has taken the Lease over.
    number: u64,
    /// Whether the leader before it fell silent, and so may still have bindings to send.
    pub(super) follows_silence: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Standing {
    Unasked,
    /// The Lease cannot be had, for this cause.
    Unknown(String),
    /// Another replica leads. The text says which.
    Standby(String),
    Leader(Term, Tenure),
    /// There can be no election for this cause, and none was asked for.
    Alone(String),
}

/// How long a leader may act.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tenure {
    until: Instant,
    /// The other clock stands still while the machine is suspended.
    until_date: SystemTime,
}

impl Standing {
    /// `None` unless this replica may act just now.
    pub(super) fn term(&self) -> Option<Term> {
        match *self {
            Self::Leader(term, Tenure { until, until_date }) => {
                (Instant::now() < until && SystemTime::now() < until_date).then_some(term)
            }
            Self::Alone(_) => Some(Term::default()),
            _ => None,
        }
    }
}

/// The host's name, and what tells this state folder from any other that is in use. A daemon that is
/// started again on its folder is therefore the same replica, and need not wait for itself.
pub(super) fn identity(folder: &Path) -> std::io::Result<String> {
    let (folder, mut hasher) = (std::fs::metadata(folder)?, DefaultHasher::new());
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id")?;
    (boot, folder.dev(), folder.ino()).hash(&mut hasher);
    Ok(format!("{}_{:016x}", nix::unistd::gethostname()?.to_string_lossy(), hasher.finish()))
}

pub(super) struct Election<'a> {
    settings: &'a Kubernetes,
    identity: &'a str,
    leases: Request,
    /// The Lease's namespace and name.
    shown: String,
    client: Option<Client>,
    term: Term,
    /// Whether it goes on without an election if it has no right to one.
    may_be_alone: bool,
    /// The `spec` of another's Lease, and since when it has been that.
    seen: Option<(Value, Instant)>,
    standing: watch::Sender<Standing>,
}

fn holder(spec: &Value) -> &str {
    spec["holderIdentity"].as_str().unwrap_or_default()
}

impl<'a> Election<'a> {
    pub(super) fn new(settings: &'a Kubernetes, identity: &'a str) -> Self {
        let namespace = settings.lease_namespace.as_deref().unwrap_or(NAMESPACE);
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        Self {
            settings,
            identity,
            leases: Request::new(path),
            shown: format!("{namespace}/{}", settings.scheduler_name),
            client: None,
            term: Term::default(),
            may_be_alone: settings.lease_namespace.is_none(),
            seen: None,
            standing: watch::Sender::new(Standing::Unasked),
        }
    }

    pub(super) fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.settings.lease_duration.0.into())
    }

    pub(super) async fn campaign(&mut self) -> Infallible {
        loop {
            let (began, outcome) = (Instant::now(), self.try_to_lead().await);
            let standing = match outcome {
                Ok(standing) => {
                    self.may_be_alone = false;
                    Some(standing)
                }
                Err(failure) => self.after(failure),
            };
            let pause = match standing {
                Some(Standing::Leader(..)) => (self.duration() / 6).saturating_sub(began.elapsed()),
                Some(Standing::Alone(_)) => POLL_ALONE,
                _ => POLL,
            };
            if let Some(standing) = standing.filter(|it| *it != *self.standing.borrow()) {
                self.standing.send_replace(standing);
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// `None` if the failure changes nothing.
    fn after(&mut self, failure: Failure) -> Option<Standing> {
        let cause = match failure {
            // Another replica was faster, which the next look shows.
            Failure::Refused(refusal) if refusal.code == CONFLICT => return None,
            Failure::Refused(refusal) if refusal.is_final() && self.may_be_alone => {
                return Some(Standing::Alone(refusal.message));
            }
            Failure::Refused(refusal) if refusal.is_final() => format!(
                "the Lease {}: {}; see `engine.lease_namespace` and deploy/kubernetes/rbac.yaml",
                self.shown, refusal.message
            ),
            Failure::Refused(refusal) => {
                self.client = None;
                refusal.message
            }
            Failure::Unanswered(cause) => {
                self.client = None;
                cause.to_string()
            }
        };
        let may_act = self.standing.borrow().term().is_some();
        (!may_act).then_some(Standing::Unknown(cause))
    }

    async fn try_to_lead(&mut self) -> Result<Standing, Failure> {
        let client = match self.client.clone() {
            Some(client) => client,
            None => api::connect(self.settings).await.map_err(Failure::Unanswered)?,
        };
        self.client = Some(client.clone());
        let lease = self.read(&client).await?;
        let spec = lease.as_ref().map_or(&Value::Null, |lease| &lease["spec"]);
        if let Some(leader) = self.leader(spec) {
            let leader = format!("{leader} leads, by the Lease {}", self.shown);
            return Ok(Standing::Standby(leader));
        }
        let is_renewal = holder(spec) == self.identity;
        let is_takeover = !is_renewal && (lease.is_some() || self.seen.is_some());
        // It counts even if no answer comes, since the next look would show only a Lease to renew.
        if is_takeover {
            let follows_silence = lease.is_none() || !holder(spec).is_empty();
            self.term = Term { number: self.term.number + 1, follows_silence };
        }
        let (now, length) = (format!("{:.6}", jiff::Timestamp::now()), self.duration() * 2 / 3);
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.settings.lease_duration.0,
            "acquireTime": if is_renewal { spec["acquireTime"].clone() } else { now.clone().into() },
            "renewTime": now,
            "leaseTransitions": spec["leaseTransitions"].as_u64().unwrap_or(0) + u64::from(is_takeover),
        });
        let tenure =
            Tenure { until: Instant::now() + length, until_date: SystemTime::now() + length };
        self.write(&client, lease, spec).await?;
        self.seen = None;
        Ok(Standing::Leader(self.term, tenure))
    }

    /// The other replica that may still act. One whose Lease was deleted does not know that at once.
    fn leader(&mut self, spec: &Value) -> Option<String> {
        if !spec.is_null() {
            if ["", self.identity].contains(&holder(spec)) {
                return None;
            }
            if self.seen.as_ref().is_none_or(|(seen, _)| seen != spec) {
                self.seen = Some((spec.clone(), Instant::now()));
            }
        }
        let (spec, since) = self.seen.as_ref()?;
        let duration = spec["leaseDurationSeconds"].as_u64().map(Duration::from_secs);
        (since.elapsed() < duration.unwrap_or(self.duration())).then(|| excerpt(holder(spec), 100))
    }

    fn patience(&self) -> Duration {
        CALL_TIMEOUT.min(self.duration() / 2)
    }

    async fn read(&self, client: &Client) -> Result<Option<Value>, Failure> {
        let request = self.leases.get(&self.settings.scheduler_name, &GetParams::default())?;
        match answer(self.patience(), client.request(request)).await {
            Err(Failure::Refused(refusal)) if refusal.code == NOT_FOUND => Ok(None),
            lease => lease.map(Some),
        }
    }

    /// Fails if the Lease has changed since it was read.
    async fn write(
        &self,
        client: &Client,
        lease: Option<Value>,
        spec: Value,
    ) -> Result<(), Failure> {
        let (name, params) = (&self.settings.scheduler_name, PostParams::default());
        let metadata = lease.as_ref().map_or(json!({"name": name}), |it| it["metadata"].clone());
        let body = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec,
        });
        let request = match lease {
            Some(_) => self.leases.replace(name, &params, body.to_string().into()),
            None => self.leases.create(&params, body.to_string().into()),
        };
        answer(self.patience(), client.request_text(request?)).await.map(drop)
    }

    /// Lets another replica take over at once.
    pub(super) async fn resign(self) -> Result<(), Failure> {
        let was = self.standing.send_replace(Standing::Unasked);
        let (Standing::Leader(..), Some(client)) = (was, &self.client) else { return Ok(()) };
        loop {
            let lease = self.read(client).await?;
            let Some(lease) = lease.filter(|it| holder(&it["spec"]) == self.identity) else {
                return Ok(());
            };
            let spec = json!({"leaseTransitions": lease["spec"]["leaseTransitions"]});
            match self.write(client, Some(lease), spec).await {
                // The last renewal was still on its way.
                Err(Failure::Refused(refusal)) if refusal.code == CONFLICT => {}
                outcome => return outcome,
            }
        }
    }
}
