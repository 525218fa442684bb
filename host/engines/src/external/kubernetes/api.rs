//! The calls that slotwise makes of the API server. `deploy/kubernetes/rbac.yaml` allows just these.

use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1;
use kube::api::{ApiResource, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Config};
use serde_json::json;
use slotwise_formats::engine::Kubernetes;
use slotwise_formats::text::excerpt;

use super::error::{Error, innermost};
use super::objects::{NodeObject, PodObject};
use super::pod::Address;

const CALL_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) enum Seen {
    Node(Box<Event<NodeObject>>),
    Pod(Box<Event<PodObject>>),
}

pub(super) enum Call {
    Bind(String),
    Evict,
    Explain(String),
}

pub(super) enum Failure {
    /// The server said no, in these words.
    Refused(String),
    /// The call may or may not have had its effect.
    Unanswered(Error),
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

/// Lists all nodes and pods, and follows them. A watch that the server closes is resumed.
pub(super) fn watch(client: &Client) -> BoxStream<'static, Result<Seen, Error>> {
    let nodes = Api::all_with(client.clone(), &ApiResource::erase::<v1::Node>(&()));
    let pods = Api::all_with(client.clone(), &ApiResource::erase::<v1::Pod>(&()));
    let config = watcher::Config::default().timeout(60);
    let nodes = watcher(nodes, config.clone()).map_ok(|event| Seen::Node(Box::new(event)));
    let pods = watcher(pods, config).map_ok(|event| Seen::Pod(Box::new(event)));
    futures_util::stream::select(nodes, pods).map_err(|cause| Error::Watch(cause.into())).boxed()
}

impl Call {
    /// Each names the pod's uid or version, so that it cannot reach a later pod of the same name.
    pub(super) async fn make(self, client: &Client, pod: &Address) -> Result<(), Failure> {
        let Address { namespace, name, uid, version } = pod;
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let create = |kind, body: serde_json::Value| {
            pods.create_subresource(kind, name, &PostParams::default(), body.to_string().into())
        };
        let request = match self {
            Self::Bind(node) => create(
                "binding",
                json!({
                    "apiVersion": "v1", "kind": "Binding",
                    "metadata": {"name": name, "uid": uid},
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
            Self::Explain(message) => {
                let patch = Patch::Strategic(json!({
                    "metadata": {"resourceVersion": version},
                    "status": {"conditions": [{
                        "type": "PodScheduled", "status": "False",
                        "reason": "Unschedulable", "message": message,
                    }]},
                }));
                pods.patch_subresource("status", name, &PatchParams::default(), &patch)
            }
        };
        let request = request.map_err(|error| Failure::Refused(innermost(&error)))?;
        match tokio::time::timeout(CALL_TIMEOUT, client.request_text(request)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Failure::Refused(excerpt(&status.message, 400)))
            }
            Ok(Err(error)) => Err(Failure::Unanswered(Error::Client(error.into()))),
            Err(_) => Err(Failure::Unanswered(Error::CallTimedOut)),
        }
    }
}
