//! Steps: work whose value the journal keeps from one attempt to the next.

use serde::{Serialize, de::DeserializeOwned};

use super::Ctx;
use crate::base::ToolError;

tokio::task_local! {
    /// It is set only while a step's own future is polled. So a question that is awaited together
    /// with a step, as by `join!`, does not count as inside it.
    static STEP: Step;
}

/// The step that code runs inside, if any: the address of its `Ctx`, and its key. The address lets
/// a step call another server in this process, whose handlers have steps of their own.
#[derive(Clone, Default)]
pub(super) struct Step(Option<(usize, String)>);

impl Step {
    pub(super) fn current() -> Self {
        STEP.try_with(Self::clone).unwrap_or_default()
    }

    pub(super) fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        STEP.scope(self, work)
    }
}

impl Ctx {
    /// Runs `step`, or gives the value that it had in an earlier round of this call.
    ///
    /// Use it for a quote, a random pick or a costly read. The step runs *at least* once: a client
    /// that resends a round runs it again. To make an effect happen exactly once, pass
    /// [`idempotency_key`](Self::idempotency_key) to a service that deduplicates.
    ///
    /// A step that fails leaves nothing behind, and its key may be used again. A step cannot ask a
    /// question or hold another step, since those would be skipped along with it. In a task each
    /// value is stored as its step ends, so a resumed task goes on from there.
    pub async fn memo<T, F, Fut>(&self, key: &str, step: F) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, ToolError>>,
    {
        let mut running = match self.begin_step(key).await? {
            Begun::Before(json) => return decode(key, &json),
            Begun::Now(running) => running,
        };
        let json = encode(key, &running.enter(step).await?)?;
        // The first run gets the decoded copy too, so that every run sees the same value.
        let value = decode(key, &json)?;
        running.value = Some(json);
        drop(running);
        if self.0.call.is_task() {
            self.save_task().await?;
        }
        Ok(value)
    }

    /// 32 hexadecimal digits that are the same for `name` in every round of this call, and differ
    /// for every other call.
    ///
    /// A first request that is sent again is a new call, unless it has a call key. So ask a
    /// question before the effect.
    pub fn idempotency_key(&self, name: &str) -> String {
        self.0.attempt.lock().idempotency_key(name)
    }

    pub(super) async fn begin_step<'a>(&'a self, key: &'a str) -> Result<Begun<'a>, ToolError> {
        self.refuse_inside_step(key)?;
        self.look_for_earlier_copy().await?;
        let Some(json) = self.0.attempt.lock().begin_step(key)? else {
            let running = RunningStep { ctx: self, key, value: None };
            return self.stop_between_steps().map(|()| Begun::Now(running));
        };
        Ok(Begun::Before(json))
    }

    pub(super) fn refuse_inside_step(&self, key: &str) -> Result<(), ToolError> {
        Step::current().0.filter(|(ctx, _)| *ctx == self.address()).map_or(Ok(()), |(_, outer)| {
            Err(ToolError::misuse(format_args!(
                "`{key}` is inside the step `{outer}`; move questions and steps out of steps"
            )))
        })
    }

    fn address(&self) -> usize {
        std::sync::Arc::as_ptr(&self.0).addr()
    }
}

pub(super) enum Begun<'a> {
    /// An earlier attempt finished it with this JSON text.
    Before(String),
    Now(RunningStep<'a>),
}

/// Tells the journal how a step ended, even if its future is dropped.
pub(super) struct RunningStep<'a> {
    ctx: &'a Ctx,
    key: &'a str,
    pub(super) value: Option<String>,
}

impl RunningStep<'_> {
    pub(super) async fn enter<Fut: Future>(&self, step: impl FnOnce() -> Fut) -> Fut::Output {
        Step(Some((self.ctx.address(), self.key.to_owned()))).around(async { step().await }).await
    }
}

impl Drop for RunningStep<'_> {
    fn drop(&mut self) {
        let mut attempt = self.ctx.0.attempt.lock();
        match self.value.take() {
            Some(json) => attempt.finish_step(self.key, json),
            None => attempt.abandon_step(self.key),
        }
    }
}

pub(super) fn encode(key: &str, value: &impl Serialize) -> Result<String, ToolError> {
    serde_json::to_string(value).map_err(|error| unfit(key, &error))
}

fn decode<T: DeserializeOwned>(key: &str, json: &str) -> Result<T, ToolError> {
    serde_json::from_str(json).map_err(|error| unfit(key, &error))
}

fn unfit(key: &str, error: &serde_json::Error) -> ToolError {
    ToolError::internal(format_args!("the step `{key}` does not survive JSON: {error}"))
}
