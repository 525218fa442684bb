//! The calls that slotwise makes of the API server. `deploy/kubernetes/rbac.yaml` allows just these,
//! the watches and the election.

use std::time::Duration;

use kube::api::{Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Client, Config};
use serde_json::{Value, json};
use slotwise_formats::engine::Kubernetes;
use slotwise_formats::text::excerpt;

use super::error::{Error, innermost};
use super::pod::{Address, Bound};
use super::workload::{FAILURE_COUNT, INDEX_IS_OVER, JobName};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) const FORBIDDEN: u16 = 403;
pub(super) const NOT_FOUND: u16 = 404;
pub(super) const CONFLICT: u16 = 409;
pub(super) const INVALID: u16 = 422;

/// Each is about one pod.
pub(super) enum Call {
    Bind(String, Bound),
    Evict,
    Explain(String),
    /// Changes the pod, so that no binding that an earlier leader has sent can still succeed.
    Fence(String),
    /// Has the pod's Job fail, with these words for why.
    FailJob(JobName, String),
    /// Uses up the retries of the pod's index in its Job.
    FailIndex,
    /// Ends a pod that has no node.
    FailPod,
}

pub(super) struct Refusal {
    /// The HTTP status.
    pub(super) code: u16,
    pub(super) message: String,
}

impl Refusal {
    /// Whether the same call would only be refused again.
    pub(super) fn is_final(&self) -> bool {
        [FORBIDDEN, NOT_FOUND, CONFLICT, INVALID].contains(&self.code)
    }
}

pub(super) enum Failure {
    Refused(Refusal),
    /// The call may or may not have had its effect.
    Unanswered(Error),
}

impl From<kube::core::request::Error> for Failure {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Refused(Refusal { code: INVALID, message: innermost(&error) })
    }
}

pub(super) async fn connect(settings: &Kubernetes) -> Result<Client, Error> {
    let mut config = match &settings.kubeconfig {
        Some(path) => {
            let in_file = |cause| Error::Kubeconfig { path: path.clone(), cause: Box::new(cause) };
            let file = Kubeconfig::read_from(path).map_err(in_file)?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .map_err(in_file)?
        }
        None => Config::infer().await.map_err(|cause| Error::NoKubeconfig(cause.into()))?,
    };
    // A disruption budget refuses with the status that the client would wait out.
    config.default_retry = false;
    config.connect_timeout = Some(CALL_TIMEOUT);
    Client::try_from(config).map_err(|cause| Error::Client(cause.into()))
}

pub(super) async fn answer<T>(
    patience: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(patience, call).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            let message = excerpt(&status.message, 400);
            Err(Failure::Refused(Refusal { code: status.code, message }))
        }
        Ok(Err(error)) => Err(Failure::Unanswered(Error::Client(error.into()))),
        Err(_) => Err(Failure::Unanswered(Error::CallTimedOut)),
    }
}

impl Call {
    /// Each names a uid or a version, so that it cannot reach a later object of the same name.
    pub(super) async fn make(&self, client: &Client, pod: &Address) -> Result<(), Failure> {
        let Address { namespace, name, uid, version } = pod;
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let create = |kind, body: Value| {
            pods.create_subresource(kind, name, &PostParams::default(), body.to_string().into())
        };
        let patch = |body: Value| {
            pods.patch_subresource("status", name, &PatchParams::default(), &Patch::Strategic(body))
        };
        let request = match self {
            Self::Bind(node, bound) => create(
                "binding",
                json!({
                    "apiVersion": "v1", "kind": "Binding",
                    "metadata": {
                        "name": name, "uid": uid, "resourceVersion": version,
                        "annotations": bound.annotations(),
                    },
                    "target": {"kind": "Node", "name": node},
                }),
            ),
            Self::Evict => create(
                "eviction",
                json!({
                    "apiVersion": "policy/v1", "kind": "Eviction",
                    "metadata": {"name": name},
                    "deleteOptions": {"preconditions": {"uid": uid}},
                }),
            ),
            Self::Explain(message) | Self::Fence(message) => patch(json!({
                "metadata": {"resourceVersion": version},
                "status": {"conditions": [{
                    "type": "PodScheduled", "status": "False",
                    "reason": "Unschedulable", "message": message,
                }]},
            })),
            Self::FailIndex => patch(json!({
                "metadata": {"uid": uid, "annotations": {FAILURE_COUNT: INDEX_IS_OVER}},
            })),
            Self::FailPod => patch(json!({
                "metadata": {"resourceVersion": version},
                "status": {"phase": "Failed", "message": "slotwise has ended this index of the Job"},
            })),
            Self::FailJob(job, why) => {
                let jobs = Request::new(format!("/apis/batch/v1/namespaces/{namespace}/jobs"));
                let body = json!({
                    "metadata": {"uid": job.uid, "annotations": {"slotwise/ended": why}},
                    "spec": {"activeDeadlineSeconds": 0},
                });
                jobs.patch(&job.name, &PatchParams::default(), &Patch::Merge(body))
            }
        };
        answer(CALL_TIMEOUT, client.request_text(request?)).await.map(drop)
    }
}
