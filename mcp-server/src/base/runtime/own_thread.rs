//! A thread for Keel's own work. Handlers can fill tokio's blocking pool, but not this.

use std::{io, sync::mpsc, thread};

use super::has_workers;

/// Runs jobs in order. Dropping this ends the thread after the last job.
pub(crate) struct OwnThread(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl OwnThread {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::Builder::new()
            .name(name.into())
            .spawn(|| jobs.into_iter().for_each(|job| job()))?;
        Ok(Self(sender))
    }

    /// Queues a job without waiting. The job is dropped if an earlier one has panicked.
    pub(crate) fn queue(&self, job: impl FnOnce() + Send + 'static) {
        if has_workers() {
            _ = self.0.send(Box::new(job));
        } else {
            // A test can pause the clock of such a runtime. That clock waits for the blocking pool,
            // but would jump to the next time limit while another thread works.
            tokio::task::spawn_blocking(job);
        }
    }
}
