//! Letting connections in, and turning away those of a user who has too many.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use nix::sys::resource::{Resource, getrlimit};
use slotwise_controller::Owner;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::access::Peer;
use super::budget::Budget;
use crate::active::is_always_admin;
use crate::shared::Shared;
use crate::wire::ErrorBody;

const CONNECTIONS_DEFAULT: u32 = 256;
/// Each user may have this many however many the others have. That lets an admin in, too, who is
/// only known for one after a request.
const CONNECTIONS_ASSURED: usize = 4;
/// So many of one user's connections are kept for so long, to be told why they are turned away.
const REFUSALS_MAX: usize = 16;
const REFUSAL_PATIENCE: Duration = Duration::from_secs(1);

/// Counts the tickets that it has given out and that have not been dropped.
#[derive(Default)]
struct Tickets(Arc<()>);

impl Tickets {
    fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    fn take(&self) -> Arc<()> {
        Arc::clone(&self.0)
    }
}

struct Visitor {
    budget: Arc<Budget>,
    connections: Tickets,
    refusals: Tickets,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Refusal {
    #[error("a user may have at most {0} connections open (`max_user_connections`); close some")]
    Configured(usize),
    #[error(
        "with the daemon's limit on open files, a user may have at most {0} connections open; close some"
    )]
    ShareOfFiles(usize),
    #[error(
        "with the daemon's limit on open files, all users together may have at most {0} connections open; close some of yours"
    )]
    AllOfFiles(usize),
}

/// The most connections. The rest of the daemon's open files are for its state and its keeper.
struct Caps {
    configured: usize,
    open_files: usize,
}

impl Caps {
    /// `own` connections are open of this user, and `all` of those who are not admins.
    fn check(&self, is_admin: bool, own: usize, all: usize) -> Result<(), Refusal> {
        let share = self.open_files / if is_admin { 4 } else { 8 };
        if !is_admin && own >= self.configured {
            Err(Refusal::Configured(self.configured))
        } else if own < CONNECTIONS_ASSURED {
            Ok(())
        } else if own >= share {
            Err(Refusal::ShareOfFiles(share))
        } else if !is_admin && all >= 3 * share {
            Err(Refusal::AllOfFiles(3 * share))
        } else {
            Ok(())
        }
    }
}

/// A listener whose connections are counted by user. Those of nobody in particular count as one user's.
pub(super) struct Door<L: Listener> {
    listener: L,
    identify: fn(&L::Io) -> Option<Owner>,
    shared: Arc<Shared>,
    open_files: usize,
    visitors: HashMap<Option<u32>, Visitor>,
    /// The connections of all who are not admins.
    ordinary: Tickets,
}

impl<L: Listener> Door<L> {
    pub(super) fn new(
        listener: L,
        identify: fn(&L::Io) -> Option<Owner>,
        shared: &Arc<Shared>,
    ) -> Self {
        let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft as usize);
        let (shared, visitors, ordinary) = (Arc::clone(shared), HashMap::new(), Tickets::default());
        Self { listener, identify, shared, open_files, visitors, ordinary }
    }

    fn let_in(&mut self, stream: L::Io) -> Option<(L::Io, Peer)> {
        let owner = (self.identify)(&stream);
        let uid = owner.map(|owner| owner.uid);
        let visitor = self.visitors.entry(uid).or_insert_with(|| Visitor {
            budget: Arc::new(Budget::new(uid.is_some_and(is_always_admin))),
            connections: Tickets::default(),
            refusals: Tickets::default(),
        });
        let configured = self.shared.active().generation.config.max_user_connections;
        let configured = configured.unwrap_or(CONNECTIONS_DEFAULT).max(1) as usize;
        let (caps, is_admin) =
            (Caps { configured, open_files: self.open_files }, visitor.budget.is_admin());
        if let Err(refusal) =
            caps.check(is_admin, visitor.connections.count(), self.ordinary.count())
        {
            let patience =
                (visitor.refusals.count() < REFUSALS_MAX).then(|| visitor.refusals.take());
            tokio::spawn(turn_away(stream, refusal, patience));
            return None;
        }
        let mut tickets = vec![visitor.connections.take()];
        tickets.extend((!is_admin).then(|| self.ordinary.take()));
        Some((stream, Peer::new(owner, Arc::clone(&visitor.budget), tickets)))
    }
}

/// A client may not see an answer that comes before its request has been taken, so with `patience`
/// this waits for that.
async fn turn_away(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    refusal: Refusal,
    patience: Option<Arc<()>>,
) -> io::Result<()> {
    let body = serde_json::to_string(&ErrorBody { error: refusal.to_string() })?;
    let response = format!(
        "HTTP/1.1 429 Too Many Requests\r\ncontent-type: application/json\r\nconnection: close\r\n\
        content-length: {}\r\n\r\n{body}",
        body.len()
    );
    if patience.is_none() {
        return stream.write_all(response.as_bytes()).await;
    }
    let _perhaps_silent = tokio::time::timeout(REFUSAL_PATIENCE, stream.read_u8()).await;
    stream.write_all(response.as_bytes()).await?;
    let mut nowhere = tokio::io::sink();
    tokio::time::timeout(REFUSAL_PATIENCE, tokio::io::copy(&mut stream, &mut nowhere))
        .await?
        .map(drop)
}

impl<L: Listener> Listener for Door<L> {
    type Io = L::Io;
    type Addr = Peer;

    async fn accept(&mut self) -> (L::Io, Peer) {
        loop {
            let (stream, _) = self.listener.accept().await;
            match self.let_in(stream) {
                Some(welcome) => return welcome,
                // Otherwise a flood would be accepted faster than it is closed.
                None => tokio::task::yield_now().await,
            }
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl<L: Listener> Connected<IncomingStream<'_, Door<L>>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Door<L>>) -> Self {
        stream.remote_addr().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_few_open_files_users_leave_room_for_a_newcomer_and_for_an_admin() {
        let caps = Caps { configured: 256, open_files: 1024 };
        assert_eq!(caps.check(false, 127, 127), Ok(()));
        assert_eq!(caps.check(false, 128, 128), Err(Refusal::ShareOfFiles(128)));
        assert_eq!(caps.check(false, 4, 384), Err(Refusal::AllOfFiles(384)));
        assert_eq!(caps.check(false, 0, 384), Ok(()));
        assert_eq!(caps.check(true, 255, 384), Ok(()));
        assert_eq!(caps.check(true, 256, 0), Err(Refusal::ShareOfFiles(256)));
    }
}
