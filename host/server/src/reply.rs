//! Questions from one thread to another, and their answers.

use std::sync::mpsc::Sender;

use tokio::sync::oneshot;

use crate::problem::{Problem, Result};

/// Where an answer goes. Both tasks and threads can wait for it.
pub(crate) type Reply<T> = oneshot::Sender<Result<T>>;

/// The answer comes later.
pub(crate) fn send<M, T>(
    to: &Sender<M>,
    message: impl FnOnce(Reply<T>) -> M,
) -> oneshot::Receiver<Result<T>> {
    let (reply, answer) = oneshot::channel();
    let _the_reply_is_dropped_with_it = to.send(message(reply));
    answer
}

/// Puts a question to one of the daemon's threads.
pub(crate) async fn ask<M, T>(to: &Sender<M>, message: impl FnOnce(Reply<T>) -> M) -> Result<T> {
    send(to, message).await.map_err(|_| Problem::stopping())?
}

/// As [`ask`], from another of them.
pub(crate) fn ask_blocking<M, T>(to: &Sender<M>, message: impl FnOnce(Reply<T>) -> M) -> Result<T> {
    send(to, message).blocking_recv().map_err(|_| Problem::stopping())?
}

pub(crate) fn answer<T>(reply: Reply<T>, result: Result<T>) {
    let _the_asker_has_gone = reply.send(result);
}
