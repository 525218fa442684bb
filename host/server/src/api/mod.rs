//! HTTP and JSON, on the Unix socket and optionally on TCP.

mod access;
mod budget;
mod cluster;
mod convert;
mod dashboard;
mod door;
mod elastic;
mod events;
mod explain;
mod facts;
mod jobs;
mod notes;
mod openapi;
mod outages;
mod policy;
mod prune;
mod scripts;
mod selection;
mod service;
mod socket;
mod timeline;
mod update;
mod usage;
mod wait;

use std::sync::Arc;

use access::Peer;
pub(crate) use access::Token;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use budget::{BODY_BYTES_MAX, blocking};
use door::Door;
use events::Relay;
use serde::de::DeserializeOwned;
use slotwise_controller::Owner;
use socket::Socket;
use tokio::net::{TcpListener, UnixStream};

use crate::error::StartError;
use crate::problem::{Kind, Problem, Result};
use crate::shared::Shared;
use crate::store::Store;

/// A longer body is parsed off the I/O threads, which all users share.
const SHORT_BODY_BYTES: usize = 32 << 10;

type App = axum::extract::State<Arc<Shared>>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "slotwise",
        description = "On the Unix socket, a caller is known by peer credentials. On TCP, every request needs `Authorization: Bearer TOKEN`."
    ),
    paths(
        jobs::submit,
        jobs::list,
        jobs::act,
        selection::act_on_selection,
        wait::wait,
        wait::blocked,
        jobs::log,
        scripts::script,
        scripts::files,
        scripts::cluster,
        jobs::shrink,
        update::update,
        elastic::report,
        usage::report,
        prune::prune,
        timeline::timeline,
        explain::explain,
        explain::resource_set,
        cluster::nodes,
        cluster::drain,
        cluster::resume,
        cluster::drain_queue,
        cluster::resume_queue,
        cluster::capture,
        policy::status,
        policy::reload,
        policy::rollback,
        policy::try_out,
        policy::history,
        policy::stop_ordering,
        facts::list,
        facts::set,
        facts::unset,
        notes::list,
        notes::clear,
        service::health,
        service::metrics,
        events::events,
        service::openapi,
    ),
    components(schemas(crate::wire::ErrorBody, crate::wire::Action))
)]
struct Document;

fn router(shared: &Arc<Shared>) -> Router {
    Router::new()
        .route("/v1/jobs", get(jobs::list).post(jobs::submit))
        .route("/v1/jobs/{job}", get(explain::explain))
        .route("/v1/jobs/{job}/flux-r", get(explain::resource_set))
        .route("/v1/jobs/{job}/log", get(jobs::log))
        .route("/v1/jobs/{job}/script", get(scripts::script))
        .route("/v1/jobs/{job}/files", get(scripts::files))
        .route("/v1/cluster", get(scripts::cluster))
        .route("/v1/jobs/{job}/shrink", post(jobs::shrink))
        .route("/v1/jobs/{job}/update", post(update::update))
        .route("/v1/jobs/{job}/report", post(elastic::report))
        .route("/v1/usage", get(usage::report))
        .route("/v1/prune", post(prune::prune))
        .route("/v1/timeline", get(timeline::timeline))
        .route("/v1/jobs/{job}/{action}", post(jobs::act))
        .route("/v1/selection/{action}", post(selection::act_on_selection))
        .route("/v1/wait", post(wait::wait))
        .route("/v1/wait/blocked", post(wait::blocked))
        .route("/v1/nodes", get(cluster::nodes))
        .route("/v1/nodes/{node}/drain", post(cluster::drain))
        .route("/v1/nodes/{node}/resume", post(cluster::resume))
        .route("/v1/queues/{queue}/drain", post(cluster::drain_queue))
        .route("/v1/queues/{queue}/resume", post(cluster::resume_queue))
        .route("/v1/facts", get(facts::list))
        .route("/v1/facts/set", post(facts::set))
        .route("/v1/facts/unset", post(facts::unset))
        .route("/v1/capture", get(cluster::capture))
        .route("/v1/policy", get(policy::status))
        .route("/v1/policy/reload", post(policy::reload))
        .route("/v1/policy/rollback", post(policy::rollback))
        .route("/v1/policy/try", post(policy::try_out))
        .route("/v1/policy/history", get(policy::history))
        .route("/v1/policy/notes", get(notes::list))
        .route("/v1/policy/notes/clear", post(notes::clear))
        .route("/v1/order/stop", post(policy::stop_ordering))
        .route("/v1/events", get(events::events).layer(Extension(Relay::start(shared))))
        .route("/health", get(service::health))
        .route("/metrics", get(service::metrics))
        .route("/openapi.json", get(service::openapi))
        .route("/dashboard", get(dashboard::without_slash))
        .route("/dashboard/", get(dashboard::file))
        .route("/dashboard/{*path}", get(dashboard::file))
        .fallback(async || Problem::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Problem::new(Kind::WrongMethod, "the route takes another method; see /openapi.json")
        })
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(middleware::from_fn(access::within_budget))
        .with_state(Arc::clone(shared))
}

/// Serves in the background from when it returns.
pub(crate) async fn listen(shared: &Arc<Shared>) -> std::result::Result<(), StartError> {
    let router = router(shared);
    if let Some(tcp) = &shared.active().generation.config.tcp {
        let token = Token::read(tcp).map_err(StartError::of)?;
        let listener = TcpListener::bind(tcp.listen).await.map_err(StartError::at(tcp.listen))?;
        tracing::info!("listening on {}", listener.local_addr().unwrap_or(tcp.listen));
        let guarded = router
            .clone()
            .layer(middleware::from_fn_with_state(Arc::new(token), access::require_token));
        serve(Door::new(listener, |_| None, shared), guarded);
    }
    let listener = shared.folder.socket().and_then(Socket::bind);
    let listener = listener.map_err(StartError::at(shared.folder.path().display()))?;
    serve(Door::new(listener, owner_of, shared), router);
    Ok(())
}

fn owner_of(stream: &UnixStream) -> Option<Owner> {
    stream.peer_cred().ok().map(|peer| Owner { uid: peer.uid(), gid: peer.gid() })
}

fn serve<L: axum::serve::Listener>(door: Door<L>, router: Router) {
    let service = router.into_make_service_with_connect_info::<Peer>();
    tokio::spawn(axum::serve(door, service).into_future());
}

impl Shared {
    /// Reads the store, off the I/O threads.
    async fn query<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = Arc::clone(self);
        blocking(move || shared.readers.read(query)).await
    }

    /// As [`Self::query`], for an answer that may take too long to write out on an I/O thread.
    async fn answer<T: IntoResponse>(
        self: &Arc<Self>,
        query: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<Response> {
        self.query(|store| query(store).map(T::into_response)).await
    }
}

/// A JSON body, whose mistakes are told like those in a file. An empty one stands for `{}`.
struct Body<T>(T);

impl<S: Send + Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|rejection| {
                match rejection.status() {
                    StatusCode::PAYLOAD_TOO_LARGE => budget::too_large(),
                    _ => Problem::bad(rejection.body_text()),
                }
            })?;
        let is_short = bytes.len() <= SHORT_BODY_BYTES;
        let parse = move || {
            let text = str::from_utf8(if bytes.is_empty() { b"{}" } else { &bytes });
            slotwise_formats::from_json(text.map_err(Problem::bad)?).map(Self).map_err(Problem::bad)
        };
        if is_short { parse() } else { blocking(parse).await }
    }
}

/// Axum's `Path` or `Query`, with its rejection as JSON like every other.
struct Given<T>(T);

impl<S: Send + Sync, T: FromRequestParts<S, Rejection: std::fmt::Display>> FromRequestParts<S>
    for Given<T>
{
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        T::from_request_parts(parts, state).await.map(Self).map_err(Problem::bad)
    }
}
