//! Who is calling, and what they may do.

use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts, Request, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use nix::unistd::{User, getegid, geteuid};
use slotwise_controller::Owner;
use slotwise_formats::config::Tcp;
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;

use super::budget::{Budget, blocking};
use crate::error::Cause;
use crate::problem::{Kind, Problem, Result};
use crate::shared::Shared;

const TOKEN_BYTES_MIN: usize = 16;

/// The other end of a connection. The kernel vouches for it, or a token does.
#[derive(Clone, Debug)]
pub(super) struct Peer {
    owner: Option<Owner>,
    account: Arc<OnceCell<Option<User>>>,
    budget: Arc<Budget>,
    /// The connection counts as open until these are dropped.
    _tickets: Arc<[Arc<()>]>,
}

impl Peer {
    pub(super) fn new(owner: Option<Owner>, budget: Arc<Budget>, tickets: Vec<Arc<()>>) -> Self {
        Self { owner, account: Arc::default(), budget, _tickets: tickets.into() }
    }
}

pub(super) async fn within_budget(
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Result<Response> {
    peer.budget.answer(request, next).await
}

/// Each message follows the path of the token's file.
#[derive(Debug, thiserror::Error)]
enum TokenError {
    #[error("cannot be read: {0}")]
    Unreadable(Cause),
    #[error(
        "a token has at least {TOKEN_BYTES_MIN} characters; make one with `head -c 24 /dev/urandom | base64`"
    )]
    TooShort,
    #[error("is for the user `{0}`, who does not exist")]
    NoUser(String),
}

pub(crate) struct Token {
    secret: String,
    owner: Owner,
    account: Arc<OnceCell<Option<User>>>,
}

impl Token {
    pub(crate) fn read(tcp: &Tcp) -> std::result::Result<Self, slotwise_formats::Error> {
        Self::of(tcp).map_err(|cause| slotwise_formats::Error::new(&tcp.token_file, cause))
    }

    fn of(tcp: &Tcp) -> std::result::Result<Self, TokenError> {
        let secret = slotwise_formats::read_plain(&tcp.token_file)
            .map_err(|error| TokenError::Unreadable(error.into()))?
            .trim()
            .to_owned();
        if secret.len() < TOKEN_BYTES_MIN {
            return Err(TokenError::TooShort);
        }
        let mut owner = Owner { uid: geteuid().as_raw(), gid: getegid().as_raw() };
        if let Some(name) = &tcp.user {
            let user = User::from_name(name)
                .ok()
                .flatten()
                .ok_or_else(|| TokenError::NoUser(name.clone()))?;
            owner = Owner { uid: user.uid.as_raw(), gid: user.gid.as_raw() };
        }
        Ok(Self { secret, owner, account: Arc::default() })
    }
}

pub(super) async fn require_token(
    State(token): State<Arc<Token>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let header = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let given = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, given)| given.trim());
    if !bool::from(given.as_bytes().ct_eq(token.secret.as_bytes())) {
        return Err(Problem::new(
            Kind::Unauthenticated,
            "send the token as `Authorization: Bearer TOKEN`",
        ));
    }
    if let Some(ConnectInfo(peer)) = request.extensions_mut().get_mut::<ConnectInfo<Peer>>() {
        (peer.owner, peer.account) = (Some(token.owner), Arc::clone(&token.account));
    }
    Ok(next.run(request).await)
}

pub(super) struct Caller {
    pub(super) owner: Owner,
    /// The uid as text, for a user with no account.
    pub(super) name: String,
    pub(super) home: String,
    pub(super) is_admin: bool,
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let peer = parts
            .extensions
            .get::<ConnectInfo<Peer>>()
            .and_then(|ConnectInfo(peer)| Some((peer.owner?, peer)));
        let (owner, Peer { account, budget, .. }) =
            peer.ok_or_else(|| Problem::forbidden("the caller cannot be identified"))?;
        // A directory service may be slow.
        let look_up = || blocking(move || Ok(User::from_uid(owner.uid.into()).ok().flatten()));
        let account = account.get_or_try_init(look_up).await?.as_ref();
        let name = account.map_or_else(|| owner.uid.to_string(), |account| account.name.clone());
        let home = account
            .map_or_else(|| "/".into(), |account| account.dir.to_string_lossy().into_owned());
        let is_admin = shared.active().is_admin(owner.uid, &name);
        budget.set_admin(is_admin);
        Ok(Self { owner, name, home, is_admin })
    }
}

impl Caller {
    pub(super) fn may_touch(&self, uid: u32) -> bool {
        self.is_admin || self.owner.uid == uid
    }
}

/// A caller who may change policies and nodes.
pub(super) struct Admin(pub(super) Caller);

impl FromRequestParts<Arc<Shared>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, shared).await?;
        if !caller.is_admin {
            return Err(Problem::forbidden(format_args!(
                "only an admin may do this, and `{}` is not in the configuration's `admins`",
                caller.name
            )));
        }
        Ok(Self(caller))
    }
}
