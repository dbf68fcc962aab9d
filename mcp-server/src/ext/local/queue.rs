//! The jobs that wait for an engine. Callers take turns, so none waits behind another's queue.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Principal;

/// How many jobs one caller may have in the queue.
const QUEUED_JOBS: usize = 1024;

/// A principal's issuer and subject. `None` for anonymous callers, and for work outside a request.
pub(super) type Caller = Option<(Option<String>, String)>;

pub(super) fn caller(principal: Option<&Principal>) -> Caller {
    principal.map(|it| (it.issuer().map(Into::into), it.subject().into()))
}

pub(super) struct Queue<Job> {
    /// Each caller who has a job, in the order of their next turns.
    order: VecDeque<Caller>,
    jobs: HashMap<Caller, VecDeque<(Job, OwnedSemaphorePermit)>>,
}

impl<Job> Default for Queue<Job> {
    fn default() -> Self {
        Self { order: VecDeque::new(), jobs: HashMap::new() }
    }
}

impl<Job> Queue<Job> {
    pub(super) fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Where this caller's next job gets its place.
    pub(super) fn room(&self, caller: &Caller) -> Arc<Semaphore> {
        match self.jobs.get(caller).and_then(VecDeque::back) {
            Some((_, place)) => place.semaphore().clone(),
            None => Arc::new(Semaphore::new(QUEUED_JOBS)),
        }
    }

    pub(super) fn push(&mut self, caller: Caller, job: Job, place: OwnedSemaphorePermit) {
        let jobs = self.jobs.entry(caller.clone()).or_default();
        if jobs.is_empty() {
            self.order.push_back(caller);
        }
        jobs.push_back((job, place));
    }

    /// The oldest job of the caller whose turn it is.
    pub(super) fn pop(&mut self) -> Option<Job> {
        let caller = self.order.pop_front()?;
        let jobs = self.jobs.get_mut(&caller)?;
        let (job, _place) = jobs.pop_front()?;
        if jobs.is_empty() {
            self.jobs.remove(&caller);
        } else {
            self.order.push_back(caller);
        }
        Some(job)
    }
}
