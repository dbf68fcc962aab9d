//! Runs a request's work to one end: a reply, a panic, a cancellation or a shutdown.

use std::{
    future::{pending, poll_fn},
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use tokio::time::{sleep, timeout};

use super::Call;
use crate::{
    Drain, Outgoing,
    error::{CANCELLED, panic_error},
    slots::Slots,
    subscription::relay,
};

const SHUTTING_DOWN: &str = "The server shut down before the request finished";

/// Which limit a request counts against.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Call,
    Subscription,
    /// It has its slot already.
    Task,
}

/// Leaves the call's outbox finished, with whatever reply `work` gives. A future as the argument
/// would be held twice.
pub(crate) async fn supervise<Work: Future<Output = Option<Outgoing>>>(
    call: Arc<Call>,
    role: Role,
    work: impl FnOnce(Arc<Call>) -> Work,
) {
    let server = &call.server.0;
    if call.cancellation.is_cancelled() {
        return;
    }
    if call.is_past_drain() {
        return call.abort(SHUTTING_DOWN);
    }
    let slot = match role {
        Role::Call => Slots::take(&server.call_slots).map(Some),
        Role::Subscription => Slots::take(&server.stream_slots).map(Some),
        Role::Task => Ok(None),
    };
    let mut slot = match slot {
        Ok(slot) => slot,
        Err(busy) => return call.finish(Some(call.encoder().failure(busy))),
    };
    relay::note_serving_runtime(&call.server);
    let _tracked = call.drain.as_ref().map(Drain::track);

    let mut work = pin!(work(call.clone()));
    let mut work = pin!(poll_fn(|cx| {
        let poll = || catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(cx)));
        let poll = (server.watchdog.watch(poll)).unwrap_or_else(|panic| {
            Poll::Ready(Some(call.encoder().failure(panic_error(&*panic))))
        });
        if call.is_task() {
            slot = None;
        }
        poll.map(|reply| call.finish(reply))
    }));
    if let Err(reason) = unless(work.as_mut(), || stopped(&call, role)).await
        && unless(work, || grace(&call)).await.is_err()
    {
        call.abort(reason);
    }
}

/// Runs `work`, unless an interruption comes first. Work that is ready at its first poll never sets
/// that up, and has no room to keep for it.
pub(super) fn unless<Work: Future, Interruption: Future>(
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
async fn stopped(call: &Call, role: Role) -> &'static str {
    tokio::select! {
        biased;
        // A client hears this only if the handler cancelled its own token.
        () = call.cancellation.cancelled() => CANCELLED,
        () = cancelled_by_another_request(call, role) => {
            call.cancel();
            CANCELLED
        }
        () = drain_over(call) => {
            call.abort(SHUTTING_DOWN);
            SHUTTING_DOWN
        }
    }
}

/// On HTTP, an older client cancels with a second request, which may reach another replica.
async fn cancelled_by_another_request(call: &Call, role: Role) {
    match (&call.peer, role) {
        (Some(peer), Role::Call) if peer.link.is_none() => Box::pin(peer.cancelled(&call.id)).await,
        _ => pending().await,
    }
}

/// Lasts as long as an effect runs, and then a moment for the handler to end.
async fn grace(call: &Call) {
    let limits = call.server.limits();
    _ = timeout(limits.handler_time, call.effects.settled()).await;
    sleep(limits.cancel_grace).await;
}

async fn drain_over(call: &Call) {
    let Some(drain) = &call.drain else { return pending().await };
    drain.over(call.server.limits().shutdown_drain).await;
    // The client should hear how an effect ended.
    if call.effects.are_running() {
        Box::pin(grace(call)).await;
    }
}
