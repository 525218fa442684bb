//! Listing the cluster's objects, and following them.

use std::fmt::Debug;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::ApiResource;
use kube::core::DynamicObject;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use super::api::FORBIDDEN;
use super::error::Error;
use super::objects::{ClaimObject, NodeObject, PodObject, VolumeObject};

/// How soon a kind that may not be read is asked for again.
const ASK_AGAIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Node,
    Pod,
    Claim,
    Volume,
    Class,
}

impl Kind {
    pub(super) const ALL: [Self; 5] =
        [Self::Node, Self::Pod, Self::Claim, Self::Volume, Self::Class];

    fn resource(self) -> ApiResource {
        match self {
            Self::Node => ApiResource::erase::<v1::Node>(&()),
            Self::Pod => ApiResource::erase::<v1::Pod>(&()),
            Self::Claim => ApiResource::erase::<v1::PersistentVolumeClaim>(&()),
            Self::Volume => ApiResource::erase::<v1::PersistentVolume>(&()),
            Self::Class => ApiResource::erase::<StorageClass>(&()),
        }
    }
}

pub(super) enum Seen {
    Node(Box<Event<NodeObject>>),
    Pod(Box<Event<PodObject>>),
    Stored(Stored),
}

pub(super) enum Stored {
    Claim(Box<Event<ClaimObject>>),
    Volume(Box<Event<VolumeObject>>),
    Class(Box<Event<DynamicObject>>),
    /// This may not be read. If that changes, it is listed afresh.
    Forbidden(Kind),
}

type Sightings = BoxStream<'static, Result<Seen, watcher::Error>>;

/// A watch that the server closes is resumed.
pub(super) fn all(client: &Client) -> BoxStream<'static, Result<Seen, Error>> {
    let watches = Kind::ALL.map(|kind| match kind {
        Kind::Node | Kind::Pod => of_kind(client, kind),
        Kind::Claim | Kind::Volume | Kind::Class => if_allowed(client.clone(), kind),
    });
    let merged = watches.into_iter().reduce(|one, other| stream::select(one, other).boxed());
    stream::iter(merged).flatten().map_err(|cause| Error::Watch(cause.into())).boxed()
}

fn of_kind(client: &Client, kind: Kind) -> Sightings {
    match kind {
        Kind::Node => follow(client, kind, Seen::Node),
        Kind::Pod => follow(client, kind, Seen::Pod),
        Kind::Claim => follow(client, kind, |it| Seen::Stored(Stored::Claim(it))),
        Kind::Volume => follow(client, kind, |it| Seen::Stored(Stored::Volume(it))),
        Kind::Class => follow(client, kind, |it| Seen::Stored(Stored::Class(it))),
    }
}

fn follow<T>(client: &Client, kind: Kind, wrap: fn(Box<Event<T>>) -> Seen) -> Sightings
where
    T: Resource<DynamicType = ApiResource> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let api = Api::<T>::all_with(client.clone(), &kind.resource());
    let events = watcher(api, watcher::Config::default().timeout(60));
    events.map_ok(move |event| wrap(Box::new(event))).boxed()
}

/// Pods without claims can be scheduled without the right to read this kind.
fn if_allowed(client: Client, kind: Kind) -> Sightings {
    let first = Some(of_kind(&client, kind));
    let next = move |watch: Option<Sightings>| {
        let client = client.clone();
        async move {
            if watch.is_none() {
                tokio::time::sleep(ASK_AGAIN).await;
            }
            let mut watch = watch.unwrap_or_else(|| of_kind(&client, kind));
            Some(match watch.next().await? {
                Err(
                    watcher::Error::InitialListFailed(kube::Error::Api(status))
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status))
                    | watcher::Error::WatchFailed(kube::Error::Api(status))
                    | watcher::Error::WatchError(status),
                ) if status.code == FORBIDDEN => (Ok(Seen::Stored(Stored::Forbidden(kind))), None),
                seen => (seen, Some(watch)),
            })
        }
    };
    stream::unfold(first, next).boxed()
}
