//! Keeps work on large input from holding up the runtime's workers.

use std::{
    num::NonZero,
    pin::Pin,
    sync::{Arc, LazyLock},
    task::{Context, Poll, Wake, Waker},
    thread,
};

use tokio::sync::Notify;

use super::{CallerId, threads, turns::Turns};
use crate::base::runtime;

/// Past this size, decoding takes longer than passing the work to another thread.
const LARGE_BYTES: usize = 128 * 1024;

/// One caller has a turn for each core. Further polls at once would add to the peak of memory, and
/// end no sooner.
static CORES: LazyLock<Arc<Turns<CallerId>>> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    Turns::new(cores - 1, cores + 1, 1)
});

/// Whether work on this much JSON text belongs in [`off_workers`]. Whoever chose a runtime with one
/// thread gets no other.
pub(crate) fn is_large(bytes: usize) -> bool {
    bytes > LARGE_BYTES && runtime::has_workers()
}

/// Runs `work` with each of its polls on the blocking pool. It holds no thread while it waits.
pub(crate) async fn off_workers<F>(caller: CallerId, mut work: Pin<Box<F>>) -> F::Output
where
    F: Future<Output: Send> + Send + 'static,
{
    let woken = Arc::new(Woken::default());
    loop {
        let (core, waker) = (Box::pin(CORES.take(caller)).await, Waker::from(woken.clone()));
        let poll = move || (work.as_mut().poll(&mut Context::from_waker(&waker)), work);
        work = match Box::pin(threads::run_in_turn(Some(core), poll)).await {
            (Poll::Ready(output), _) => return output,
            (Poll::Pending, work) => work,
        };
        woken.0.notified().await;
    }
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
