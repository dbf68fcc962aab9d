//! The one module through which the crate spawns tasks, sleeps and reads the clock.

mod own_thread;
mod owned_task;
mod watchdog;

use std::{
    future::poll_fn,
    pin::pin,
    time::{Duration, SystemTime},
};

use tokio::runtime::RuntimeFlavor;

pub(crate) use own_thread::OwnThread;
pub(crate) use owned_task::OwnedTask;
pub(crate) use tokio::{
    runtime::{Handle, Id},
    task::{JoinHandle, coop::consume_budget, spawn, spawn_blocking, yield_now},
    time::{Instant, interval_at, sleep, timeout},
};
pub(crate) use watchdog::Watchdog;

/// This machine's clock. For a time that replicas compare, ask the store.
pub(crate) fn wall_clock() -> SystemTime {
    SystemTime::now()
}

/// [`wall_clock`] as the time since 1970.
pub(crate) fn unix_time() -> Duration {
    wall_clock().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// Whether the current runtime has worker threads.
pub(crate) fn has_workers() -> bool {
    Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// Spawns from a `Drop`, which may run outside any runtime. There the work is dropped.
pub(crate) fn spawn_if_running(work: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(work);
    }
}

/// Polls `work` so that its tasks and timers belong to `runtime`, whichever thread polls it.
pub(crate) async fn within<T>(runtime: &Handle, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|cx| {
        let _entered = runtime.enter();
        work.as_mut().poll(cx)
    })
    .await
}
