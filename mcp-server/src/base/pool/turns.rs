//! A pool that callers wait for, in which none waits behind another's long queue.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Some turns are open to anyone, in the order of asking. Besides those, each caller has a queue of
/// its own for a few turns from the reserve. `Caller` tells callers apart.
pub(crate) struct Turns<Caller> {
    open: Arc<Semaphore>,
    reserve: Arc<Semaphore>,
    each: usize,
    /// The queue of each caller who has or awaits a turn from the reserve, and how many of those.
    queues: Mutex<BTreeMap<Caller, (Arc<Semaphore>, usize)>>,
}

/// A turn, which ends when this is dropped.
pub(crate) struct Turn<Caller: Ord> {
    _permit: OwnedSemaphorePermit,
    _in_reserve: Option<(OwnedSemaphorePermit, Queued<Caller>)>,
}

/// Keeps a caller's queue in existence.
struct Queued<Caller: Ord> {
    turns: Arc<Turns<Caller>>,
    caller: Caller,
}

impl<Caller: Ord + Clone> Turns<Caller> {
    /// `open` turns for anyone, and a `reserve` of which one caller may have `each`.
    pub(crate) fn new(open: usize, reserve: usize, each: usize) -> Arc<Self> {
        let [open, reserve] =
            [open, reserve].map(|it| Arc::new(Semaphore::new(it.min(Semaphore::MAX_PERMITS))));
        Arc::new(Self { open, reserve, each, queues: Mutex::default() })
    }

    /// Waits for a turn. Safe to cancel.
    pub(crate) async fn take(self: &Arc<Self>, caller: Caller) -> Turn<Caller> {
        let in_reserve = async {
            let queue = {
                let mut queues = self.queues.lock();
                let new = || (Arc::new(Semaphore::new(self.each)), 0);
                let (queue, users) = queues.entry(caller.clone()).or_insert_with(new);
                *users += 1;
                queue.clone()
            };
            let queued = Queued { turns: self.clone(), caller };
            let own = acquire(&queue).await;
            Turn { _permit: acquire(&self.reserve).await, _in_reserve: Some((own, queued)) }
        };
        tokio::select! {
            biased;
            _permit = acquire(&self.open) => Turn { _permit, _in_reserve: None },
            turn = in_reserve => turn,
        }
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("nothing closes it")
}

impl<Caller: Ord> Drop for Queued<Caller> {
    fn drop(&mut self) {
        let mut queues = self.turns.queues.lock();
        let (_, users) = queues.get_mut(&self.caller).expect("it is listed while it has a user");
        *users -= 1;
        if *users == 0 {
            queues.remove(&self.caller);
        }
    }
}
