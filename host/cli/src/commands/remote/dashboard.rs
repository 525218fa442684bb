//! `slotwise dashboard`: a way for a browser to the daemon's socket.
//!
//! It connects as whoever runs it, so the daemon applies that user's rights. Any user of the machine
//! can reach a port, so every path begins with a secret. A cookie would go to other ports too.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use clap::Args;
use slotwise_server::wire::{ErrorBody, PolicyStatus};
use subtle::ConstantTimeEq;

use crate::client::Client;
use crate::output;

#[derive(Args)]
pub(crate) struct Dashboard {
    /// The port on this machine's loopback, for `ssh -L` [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

struct Relay {
    secret: String,
    daemon: reqwest::Client,
}

impl Dashboard {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        client.call::<PolicyStatus>(client.get(&["policy"]))?;
        let daemon = reqwest::Client::builder().unix_socket(client.socket()).no_proxy();
        let daemon = daemon.redirect(reqwest::redirect::Policy::none()).build()?;
        let secret = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
            let listener = listener.with_context(|| format!("--port {}", self.port))?;
            output::text(format_args!("http://{}/{secret}/dashboard/", listener.local_addr()?))?;
            output::note("Whoever has this link sees what you see, until you press Ctrl-C.");
            let relay = Arc::new(Relay { secret, daemon });
            Ok(axum::serve(listener, axum::Router::new().fallback(pass).with_state(relay)).await?)
        })
    }
}

async fn pass(State(relay): State<Arc<Relay>>, request: Request) -> Response {
    let refuse = |status: StatusCode, error: &str| {
        (status, Json(ErrorBody { error: error.into() })).into_response()
    };
    let target = request.uri().path_and_query().and_then(|it| it.as_str().strip_prefix('/'));
    let (secret, path) = target.and_then(|target| target.split_once('/')).unwrap_or_default();
    if !bool::from(secret.as_bytes().ct_eq(relay.secret.as_bytes())) {
        return refuse(StatusCode::UNAUTHORIZED, "use the link that `slotwise dashboard` printed");
    }
    if request.method() != Method::GET {
        return refuse(StatusCode::METHOD_NOT_ALLOWED, "the dashboard's link changes nothing");
    }
    match relay.daemon.get(format!("http://localhost/{path}")).send().await {
        Ok(answer) => axum::http::Response::from(answer).into_response(),
        Err(_) => refuse(StatusCode::BAD_GATEWAY, "the daemon does not answer"),
    }
}
