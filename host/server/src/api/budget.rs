//! What one user's requests may take of the daemon at once, so that there is always some for others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::problem::{Kind, Problem, Result};

pub(super) const BODY_BYTES_MAX: usize = 1 << 20;
/// The bodies of the requests under way. Each counts as at least a 128th of this.
const UNDER_WAY_BYTES_MAX: usize = 4 << 20;
const REQUEST_BYTES_MIN: usize = UNDER_WAY_BYTES_MAX / 128;
/// How long a request waits for those before it.
const PATIENCE: Duration = Duration::from_secs(10);
/// What is kept for as long as the client likes: answers that it has not read, and lists of jobs
/// that it waits for.
const KEPT_BYTES_MAX: usize = 128 << 20;
/// A list of jobs takes this many times its text.
const LIST_FACTOR: usize = 32;
/// The limit on connections is bound enough for a smaller answer.
const SMALL_ANSWER_BYTES: u64 = 64 << 10;
const QUERY_THREADS_MAX: usize = 2;

tokio::task_local! {
    /// The query threads of the user whose request this is.
    static THREADS: Arc<Semaphore>;
}

/// Runs `work` off the I/O threads, once the caller has a query thread to spare.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let thread = match THREADS.try_with(Arc::clone) {
        Ok(threads) => threads.acquire_owned().await.ok(),
        Err(_) => None,
    };
    let work = move || {
        let _until_it_is_done = thread;
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(|_| Problem::stopping())?
}

pub(super) fn too_large() -> Problem {
    Problem::new(Kind::TooLarge, "a request has at most 1 MiB")
}

/// One user's. An admin's requests are not held to it.
#[derive(Debug)]
pub(super) struct Budget {
    /// As of the user's last request. Finding out may take a directory service.
    is_admin: AtomicBool,
    under_way: Arc<Semaphore>,
    kept: Arc<Semaphore>,
    threads: Arc<Semaphore>,
}

/// An answer that counts against a budget until it has been sent.
struct Kept(Bytes, #[expect(dead_code, reason = "it is there to be dropped")] OwnedSemaphorePermit);

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Budget {
    pub(super) fn new(is_admin: bool) -> Self {
        let [under_way, kept, threads] = [UNDER_WAY_BYTES_MAX, KEPT_BYTES_MAX, QUERY_THREADS_MAX]
            .map(|permits| Arc::new(Semaphore::new(permits)));
        Self { is_admin: is_admin.into(), under_way, kept, threads }
    }

    pub(super) fn is_admin(&self) -> bool {
        self.is_admin.load(Ordering::Relaxed)
    }

    pub(super) fn set_admin(&self, is_admin: bool) {
        self.is_admin.store(is_admin, Ordering::Relaxed);
    }

    /// Has `next` answer a request within this budget.
    pub(super) async fn answer(self: Arc<Self>, request: Request, next: Next) -> Result<Response> {
        if self.is_admin() {
            return Ok(next.run(request).await);
        }
        let (under_way, threads) = (self.begin(&request).await?, Arc::clone(&self.threads));
        if request.uri().path().starts_with("/v1/wait") {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, BODY_BYTES_MAX).await.map_err(|_| too_large())?;
            let _list = self.keep(body.len() * LIST_FACTOR)?;
            drop(under_way);
            return Ok(THREADS
                .scope(threads, next.run(Request::from_parts(head, body.into())))
                .await);
        }
        // What the daemon has been asked is not called off if the client hangs up, so it still counts.
        let answered = tokio::spawn(async move {
            let _until_it_is_answered = under_way;
            self.keep_until_sent(THREADS.scope(threads, next.run(request)).await).await
        });
        answered.await.map_err(|_| Problem::stopping())?
    }

    fn begin(
        &self,
        request: &Request,
    ) -> impl Future<Output = Result<OwnedSemaphorePermit>> + use<> {
        let bytes = request.body().size_hint().upper().map_or(usize::MAX, |bytes| bytes as usize);
        let weight = bytes.clamp(REQUEST_BYTES_MIN, BODY_BYTES_MAX) as u32;
        let turn = Arc::clone(&self.under_way).acquire_many_owned(weight);
        async move {
            let permit = tokio::time::timeout(PATIENCE, turn).await.ok().and_then(|it| it.ok());
            permit.ok_or_else(|| {
                let limit = "a user may have at most 128 requests under way, of 4 MiB together";
                Problem::new(Kind::TooMany, format_args!("{limit}; send fewer at once"))
            })
        }
    }

    fn keep(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let permit =
            Arc::clone(&self.kept).try_acquire_many_owned(bytes.min(KEPT_BYTES_MAX) as u32);
        permit.map_err(|_| {
            let limit = "a user's unread answers and waits may take at most 128 MiB";
            Problem::new(
                Kind::TooMany,
                format_args!("{limit}; read some, or close their connections"),
            )
        })
    }

    async fn keep_until_sent(&self, response: Response) -> Result<Response> {
        let size = response.body().size_hint().exact().filter(|&size| size > SMALL_ANSWER_BYTES);
        let Some(size) = size else { return Ok(response) };
        let (permit, (head, body)) = (self.keep(size as usize)?, response.into_parts());
        let bytes = to_bytes(body, usize::MAX).await.map_err(Problem::internal)?;
        Ok(Response::from_parts(head, Body::from(Bytes::from_owner(Kept(bytes, permit)))))
    }
}
