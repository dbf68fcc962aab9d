//! Runs handlers' plain functions on tokio's blocking pool, which callers share by turns.

use std::{panic, sync::Arc};

use super::{
    CallerId,
    turns::{Turn, Turns},
};
use crate::base::runtime;

/// How many threads of the reserve one caller may have.
const RESERVE_EACH: usize = 4;

tokio::task_local! {
    /// Set while a handler is polled.
    static CALLER: (Threads, CallerId);
}

/// One server's part of the blocking pool.
#[derive(Clone)]
pub(crate) struct Threads(Arc<Turns<CallerId>>);

impl Threads {
    /// The reserve is an eighth of the limit, and has room for at least two callers.
    pub(crate) fn new(limit: usize) -> Self {
        Self(Turns::new(limit, (limit / 8).max(2 * RESERVE_EACH), RESERVE_EACH))
    }

    /// Counts each use of [`blocking`] in `work` against this caller.
    pub(crate) fn around<F: Future>(
        &self,
        caller: CallerId,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        CALLER.scope((self.clone(), caller), work)
    }
}

/// Runs a plain function on the blocking pool, so that it holds up no other call. The macros
/// do this for a plain `fn`; use it in an async handler or a step, such as for a SQLite query.
/// In a handler, it first waits for one of [`Limits::threads`](crate::Limits::threads).
///
/// A panic in it resumes in the caller. Dropping the future does not stop the function, so a long
/// one should check [`Ctx::is_cancelled`](crate::Ctx::is_cancelled).
pub async fn blocking<R: Send + 'static>(function: impl FnOnce() -> R + Send + 'static) -> R {
    let turn = match CALLER.try_with(Clone::clone) {
        Ok((Threads(turns), caller)) => Some(turns.take(caller).await),
        Err(_) => None,
    };
    run_in_turn(turn, function).await
}

/// Runs a function on the blocking pool, with this span and caller. The turn lasts until the
/// function returns, even if this future is dropped.
pub(super) async fn run_in_turn<R: Send + 'static>(
    turn: Option<Turn<CallerId>>,
    function: impl FnOnce() -> R + Send + 'static,
) -> R {
    let (span, caller) = (tracing::Span::current(), CALLER.try_with(Clone::clone));
    let running = runtime::spawn_blocking(move || {
        let _turn = turn;
        span.in_scope(|| match caller {
            Ok(caller) => CALLER.sync_scope(caller, function),
            Err(_) => function(),
        })
    });
    match running.await {
        Ok(value) => value,
        Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this future too.
        Err(_) => std::future::pending().await,
    }
}
