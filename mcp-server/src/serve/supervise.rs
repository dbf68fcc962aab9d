//! Runs a request's work to one end: a reply, a panic, a cancellation or a shutdown.

use std::{
    future::{pending, poll_fn},
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use futures_util::future::BoxFuture;

use super::peer::Peer;
use crate::{
    base::{CANCELLED, Drain, panic_error, runtime},
    core::Call,
    wire::Outgoing,
};

const SHUTTING_DOWN: &str = "The server shut down before the request finished";

/// Which of the server's limits a request counts against.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Call,
    /// A call that answers or cancels what is already there, and so may use the reserve.
    Ending,
    Subscription,
    /// A task that is taken up from its record. It has its slot already.
    Task,
}

/// Runs `work` while it holds a slot, and gives its reply. A large reply goes on holding the slot.
///
/// When the call is told to stop, the work is not dropped at once: it goes on for as long as an
/// effect runs, and then for `Limits::cancel_grace`. A client that must hear of the stop gets an
/// early reply, from [`Call::abort`], and whatever this function gives later is not sent.
///
/// It takes a closure because a future passed by value would be stored twice in this function's
/// state: as the argument, and again where it is pinned.
pub(super) async fn supervise<Work: Future<Output = Option<Outgoing>>>(
    call: Arc<Call>,
    peer: Option<Peer>,
    role: Role,
    work: impl FnOnce(Arc<Call>) -> Work,
) -> Option<Outgoing> {
    if call.is_cancelled() {
        return None;
    }
    if call.is_past_drain() {
        call.abort(SHUTTING_DOWN);
        return None;
    }
    let (capacity, caller) = (call.server.capacity(), call.caller_id());
    let slot = match role {
        Role::Call => capacity.calls.take(caller).map(Some),
        Role::Ending => capacity.calls.take_to_end(caller).map(Some),
        Role::Subscription => capacity.streams.take(caller).map(Some),
        Role::Task => Ok(None),
    };
    let mut slot = match slot {
        Ok(slot) => slot,
        Err(busy) => return call.end_with(Some(call.encoder().failure(busy))),
    };
    if let Some(relay) = call.server.relay() {
        relay.note_serving_runtime();
    }
    let _tracked = call.drain.as_ref().map(Drain::track);

    let mut work = pin!(capacity.threads.around(caller, work(call.clone())));
    let mut work = pin!(poll_fn(|cx| {
        let poll = || catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(cx)));
        let poll = (capacity.watchdog.watch(poll)).unwrap_or_else(|panic| {
            Poll::Ready(Some(call.encoder().failure(panic_error(&*panic))))
        });
        // A task counts against the limit of tasks instead.
        if call.is_task() {
            slot = None;
        }
        poll.map(|reply| Some(call.counted(reply?).holding(slot.take())))
    }));
    let reason =
        match until_interrupted(work.as_mut(), || told_to_stop(&call, peer.as_ref(), role)).await {
            Ok(reply) => return call.end_with(reply),
            Err(reason) => reason,
        };
    match until_interrupted(work, || grace(&call)).await {
        Ok(reply) => call.end_with(reply),
        Err(()) => {
            call.abort(reason);
            None
        }
    }
}

/// Holds one run of a handler to `Limits::handler_time`, unless the call has become a task. Past
/// the limit the call is aborted, and [`supervise`] drops the handler as it does any cancelled one.
pub(super) async fn within_time_limit<T>(
    call: &Call,
    mut handler: Pin<&mut impl Future<Output = T>>,
) -> T {
    let limit = call.server.limits().handler_time;
    if let Ok(output) = until_interrupted(handler.as_mut(), || runtime::sleep(limit)).await {
        return output;
    }
    if !call.is_task() {
        call.effects.stop_waiting();
        call.abort(format!("The handler ran past its time limit of {limit:?}"));
    }
    handler.await
}

/// Gives `Ok` with the work's value, or `Err` with the interruption's if that ends first. The
/// interruption is made only once the work has to wait, so most calls never set a timer.
pub(super) fn until_interrupted<Work: Future, Interruption: Future>(
    mut work: Pin<&mut Work>,
    interruption: impl Fn() -> Interruption,
) -> impl Future<Output = Result<Work::Output, Interruption::Output>> {
    let mut waiting = None;
    poll_fn(move |cx| match work.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending => {
            waiting.get_or_insert_with(|| Box::pin(interruption())).as_mut().poll(cx).map(Err)
        }
    })
}

/// Waits until the call is told to stop, and gives why.
async fn told_to_stop(call: &Call, peer: Option<&Peer>, role: Role) -> &'static str {
    tokio::select! {
        biased;
        // `Call::cancel` and `Call::abort` end the stream before they fire the token, so nothing
        // more is needed here. A handler that fired it gets its grace like any other.
        () = cancelled(call) => CANCELLED,
        () = cancelled_by_another_request(call, peer, role) => {
            call.cancel();
            CANCELLED
        }
        () = shutdown_time_over(call) => {
            call.abort(SHUTTING_DOWN);
            SHUTTING_DOWN
        }
    }
}

/// A timeout fires the token too, but its attempt gives the handler its grace, and then ends.
async fn cancelled(call: &Call) {
    call.cancellation().cancelled().await;
    if call.has_timed_out() {
        pending::<()>().await;
    }
}

/// On HTTP, an older client cancels with a second request, which may reach another replica.
async fn cancelled_by_another_request(call: &Call, peer: Option<&Peer>, role: Role) {
    match (peer, role) {
        (Some(Peer::Stored(peer)), Role::Call) => Box::pin(peer.cancelled(&call.id)).await,
        _ => pending().await,
    }
}

/// Lasts as long as an effect runs, and then a moment for the handler to end.
pub(super) fn grace(call: &Call) -> BoxFuture<'_, ()> {
    Box::pin(async move {
        let limits = call.server.limits();
        _ = runtime::timeout(limits.handler_time, call.effects.settled()).await;
        runtime::sleep(limits.cancel_grace).await;
    })
}

async fn shutdown_time_over(call: &Call) {
    let Some(drain) = &call.drain else { return pending().await };
    drain.over(call.server.limits().shutdown_drain).await;
    // A call with an effect under way gets longer, so that its client hears how the effect ended.
    if call.effects.are_running() {
        grace(call).await;
    }
}
