//! The readiness route, which tells a load balancer whether to send requests here.
//!
//! Anyone may ask, so the checks do not run for each request. Requests that come during a run wait
//! for it, and its outcome is reused for [`OUTCOME_LIFE`].

use std::{fmt, sync::Arc, time::Duration};

use axum::{
    BoxError, Router,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::future::{BoxFuture, join_all};
use mcp_server::{CancellationToken, Server};
use tokio::{
    sync::Mutex,
    task::JoinSet,
    time::{Instant, timeout},
};

pub(crate) const READY_PATH: &str = "/ready";
/// A second is the shortest interval that Kubernetes allows between probes.
const OUTCOME_LIFE: Duration = Duration::from_secs(1);
/// Below the 4 s after which the PostgreSQL store gives up, so that a probe gets its answer sooner.
const DEFAULT_CHECK_TIME: Duration = Duration::from_secs(2);

/// What must pass for a server to be ready.
#[derive(Clone, Debug)]
pub(crate) struct ReadyChecks {
    checks: Vec<Check>,
    /// How long each may take.
    pub(crate) time: Duration,
}

impl ReadyChecks {
    /// Only the check of the server's store.
    pub(crate) fn new(server: Server) -> Self {
        let mut checks = Self { checks: Vec::new(), time: DEFAULT_CHECK_TIME };
        checks.add("store".into(), move || {
            let server = server.clone();
            async move { Ok(server.probe_store().await?) }
        });
        checks
    }

    pub(crate) fn add<F>(&mut self, name: String, start: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.checks.push(Check { name, start: Arc::new(move || Box::pin(start())) });
    }

    /// Serves [`READY_PATH`], which fails from the moment that `shutdown` is cancelled.
    pub(crate) fn router<S>(self, shutdown: CancellationToken) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
    {
        let route = Arc::new(ReadyRoute { checks: self, shutdown, latest: Arc::default() });
        Router::new().route(READY_PATH, get(move || route.respond()))
    }

    /// Runs all at the same time, and gives the names of those that failed.
    async fn run(&self) -> Vec<String> {
        let failures = self.checks.iter().map(|check| async {
            let error = check.run(self.time).await.err()?;
            tracing::warn!(check = check.name, %error, "a readiness check failed");
            Some(check.name.clone())
        });
        join_all(failures).await.into_iter().flatten().collect()
    }
}

type RunningCheck = BoxFuture<'static, Result<(), BoxError>>;

#[derive(Clone)]
struct Check {
    name: String,
    start: Arc<dyn Fn() -> RunningCheck + Send + Sync>,
}

impl Check {
    async fn run(&self, time: Duration) -> Result<(), BoxError> {
        let start = self.start.clone();
        // In a task, a panic becomes an error. Dropping the set stops a check that is out of time.
        let mut task = JoinSet::from_iter([async move { start().await }]);
        match timeout(time, task.join_next()).await {
            Ok(Some(joined)) => joined?,
            _ => Err(format!("it did not end within {time:?}").into()),
        }
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check").field("name", &self.name).finish_non_exhaustive()
    }
}

struct ReadyRoute {
    checks: ReadyChecks,
    shutdown: CancellationToken,
    /// Locked while the checks run.
    latest: Arc<Mutex<Option<Outcome>>>,
}

struct Outcome {
    ended: Instant,
    failed: Vec<String>,
}

impl ReadyRoute {
    async fn respond(self: Arc<Self>) -> Response {
        let failed = self.shutdown.run_until_cancelled(self.clone().failed_checks()).await;
        let (status, text) = match failed.flatten() {
            Some(names) if names.is_empty() => (StatusCode::OK, "ok".into()),
            Some(names) => {
                (StatusCode::SERVICE_UNAVAILABLE, format!("failed: {}", names.join(", ")))
            }
            None => (StatusCode::SERVICE_UNAVAILABLE, "shutting down".into()),
        };
        (status, [(header::CACHE_CONTROL, "no-store")], text).into_response()
    }

    /// Gives `None` if the runtime is shutting down. It is safe to cancel.
    async fn failed_checks(self: Arc<Self>) -> Option<Vec<String>> {
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(outcome) = &*latest
            && outcome.ended.elapsed() < OUTCOME_LIFE
        {
            return Some(outcome.failed.clone());
        }
        // The run has a task of its own. If it ended with its request, a client could start any
        // number of runs by hanging up.
        let run = tokio::spawn(async move {
            let failed = self.checks.run().await;
            *latest = Some(Outcome { ended: Instant::now(), failed: failed.clone() });
            failed
        });
        run.await.ok()
    }
}
