//! Runs a tool that may send messages before its reply, with no second task unless it does.
//!
//! The handler must not wait for a slow client, and its progress must leave even while it blocks its
//! thread. So its messages are forwarded by another task than its own. Most calls send nothing but
//! their reply, though, and starting that task would cost more than the call.
//!
//! 1. The forwarding is *parked* while the work runs.
//! 2. The first message in the call's outbox gives the forwarding a task, as does a cancellation.
//! 3. If it is still parked when the work ends, it forwards the reply there and then.

use std::{sync::Arc, task::Wake};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::{base::runtime::Handle, core::Call};

/// `work` was taken from the stream of `call`, and `forwarding` reads that stream to its end.
pub(super) async fn run(
    call: Arc<Call>,
    work: impl Future<Output = ()>,
    forwarding: BoxFuture<'static, ()>,
) {
    let forwarding = Mutex::new(Some(forwarding));
    let owner = Owner(Arc::new(Parked { forwarding, runtime: Handle::current() }));
    call.outbox.watch(owner.0.clone().into());
    work.await;
    if let Some(forwarding) = owner.0.take() {
        forwarding.await;
    }
}

struct Parked {
    forwarding: Mutex<Option<BoxFuture<'static, ()>>>,
    /// A handler may send a message from any thread.
    runtime: Handle,
}

impl Parked {
    fn take(&self) -> Option<BoxFuture<'static, ()>> {
        self.forwarding.lock().take()
    }
}

impl Wake for Parked {
    fn wake(self: Arc<Self>) {
        if let Some(forwarding) = self.take() {
            self.runtime.spawn(forwarding);
        }
    }
}

/// Drops the forwarding if the work is dropped. The forwarding holds the call, whose outbox holds the
/// [`Parked`], so neither would be freed otherwise.
struct Owner(Arc<Parked>);

impl Drop for Owner {
    fn drop(&mut self) {
        drop(self.0.take());
    }
}
