//! The queue that engines share, and the loop that each of them runs.
//!
//! A job is bound to an engine only at the moment that it can start there. So none waits behind a
//! long computation while another engine is free.

use std::{collections::VecDeque, future::poll_fn, rc::Rc, sync::Arc};

use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};

use super::queue::{Caller, Queue};

const DEFAULT_MAX_RUNNING: usize = 64;

/// Dropping a job, before or after it starts, tells its caller that the engine stopped.
pub(super) type Job<T> = Box<dyn FnOnce(Rc<T>) -> LocalBoxFuture<'static, ()> + Send>;

pub(super) struct Pool<T> {
    state: Mutex<PoolState<T>>,
    wakers: Vec<Notify>,
}

struct PoolState<T> {
    queue: Queue<Job<T>>,
    engines: Vec<EngineStatus<T>>,
    max_running: usize,
    is_closed: bool,
}

struct EngineStatus<T> {
    visits: VecDeque<Job<T>>,
    running: usize,
    /// It is building its state or polling a job, and cannot look at the queue.
    is_busy: bool,
    is_stopped: bool,
}

impl<T> PoolState<T> {
    /// The engine that should take the next job.
    fn choice(&self) -> Option<usize> {
        let engines = self.engines.iter().enumerate();
        let free =
            engines.filter(|(_, e)| !e.is_busy && !e.is_stopped && e.running < self.max_running);
        free.min_by_key(|(_, engine)| engine.running).map(|(index, _)| index)
    }
}

impl<T> Pool<T> {
    pub(super) fn new(engines: usize) -> Arc<Self> {
        let status = |_| EngineStatus {
            visits: VecDeque::new(),
            running: 0,
            is_busy: true,
            is_stopped: false,
        };
        Arc::new(Self {
            state: Mutex::new(PoolState {
                queue: Queue::default(),
                engines: (0..engines).map(status).collect(),
                max_running: DEFAULT_MAX_RUNNING,
                is_closed: false,
            }),
            wakers: (0..engines).map(|_| Notify::new()).collect(),
        })
    }

    pub(super) fn engines(&self) -> usize {
        self.wakers.len()
    }

    /// Makes a change, and wakes the engine that should now take a job. What `change` gives back is
    /// dropped without the lock, since dropping a job runs its author's code.
    fn change<R>(&self, change: impl FnOnce(&mut PoolState<T>) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if let Some(index) = (!state.queue.is_empty()).then(|| state.choice()).flatten() {
            self.wakers[index].notify_one();
        }
        result
    }

    pub(super) fn set_max_running(&self, calls: usize) {
        self.change(|state| state.max_running = calls);
    }

    /// Waits for room in the queue. With every engine stopped, the job is dropped instead.
    pub(super) async fn enqueue(&self, caller: Caller, job: Job<T>) {
        let room = self.state.lock().queue.room(&caller);
        let Ok(place) = room.acquire_owned().await else { return };
        self.change(|state| {
            state.queue.push(caller, job, place);
            state.engines.iter().all(|engine| engine.is_stopped).then(|| state.queue.pop())
        });
    }

    pub(super) fn visit(&self, index: usize, job: Job<T>) {
        self.change(|state| {
            let engine = &mut state.engines[index];
            engine.visits.push_back(job);
            engine.is_stopped.then(|| engine.visits.pop_back())
        });
        self.wakers[index].notify_one();
    }

    pub(super) fn close(&self) {
        self.change(|state| state.is_closed = true);
        self.wakers.iter().for_each(Notify::notify_one);
    }
}

/// One engine's place in its pool. However the engine ends, dropping this marks it as stopped.
pub(super) struct Engine<T> {
    pool: Arc<Pool<T>>,
    index: usize,
}

impl<T: 'static> Engine<T> {
    pub(super) fn new(pool: &Arc<Pool<T>>, index: usize) -> Self {
        Self { pool: pool.clone(), index }
    }

    pub(super) async fn serve(self, state: T) {
        let (state, index) = (Rc::new(state), self.index);
        let mut running = JoinSet::new();
        self.pool.change(|pool| pool.engines[index].is_busy = false);
        while !self.pool.state.lock().is_closed {
            while running.try_join_next().is_some() {}
            let Some(job) = self.pool.change(|pool| self.take_job(pool, running.len())) else {
                tokio::select! {
                    () = self.pool.wakers[index].notified() => {}
                    Some(_) = running.join_next() => {}
                }
                continue;
            };
            let (mut job, pool) = (job(state.clone()), self.pool.clone());
            running.spawn_local(poll_fn(move |cx| {
                pool.change(|pool| pool.engines[index].is_busy = true);
                let poll = job.as_mut().poll(cx);
                pool.change(|pool| pool.engines[index].is_busy = false);
                poll
            }));
            // Lets the job start before another is taken. If it computes for long, the next job
            // should go to another engine.
            tokio::task::yield_now().await;
        }
    }

    fn take_job(&self, pool: &mut PoolState<T>, running: usize) -> Option<Job<T>> {
        pool.engines[self.index].running = running;
        pool.engines[self.index].is_busy = false;
        let job = pool.engines[self.index].visits.pop_front().or_else(|| {
            let is_chosen = pool.choice() == Some(self.index);
            is_chosen.then(|| pool.queue.pop())?
        })?;
        pool.engines[self.index].running += 1;
        Some(job)
    }
}

impl<T> Drop for Engine<T> {
    fn drop(&mut self) {
        self.pool.change(|pool| {
            pool.engines[self.index].is_stopped = true;
            let visits = std::mem::take(&mut pool.engines[self.index].visits);
            let is_last = pool.engines.iter().all(|engine| engine.is_stopped);
            (visits, is_last.then(|| std::mem::take(&mut pool.queue)))
        });
    }
}
