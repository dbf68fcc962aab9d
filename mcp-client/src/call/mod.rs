//! A call, as its maker sets it up. `run.rs` takes it from there.

mod plan;
mod run;
mod send;
mod span;
mod task;

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use mcp_protocol::{CallToolResult, ProgressNotificationParams, Task};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::{
    plan::{Plan, Until},
    run::Run,
};
use crate::{
    Client, Error, Handlers, TaskHandle,
    rules::{decode, rounds},
};

type Decode<T> = Box<dyn FnOnce(Value) -> Result<T, Error> + Send + Sync>;

/// A call, which is sent when it is awaited. That one `await` lasts through resends, questions and
/// any task. Dropping it, or its time limit, cancels the request or the task.
#[must_use = "a call is not sent until it is awaited"]
pub struct Call<T> {
    client: Client,
    plan: Plan,
    decode: Decode<T>,
}

/// How far a [detached](Call::detach) call came.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "it may hold the only handle of a task"]
pub enum Detached<T> {
    /// It ended without a task.
    Done(T),
    /// It goes on as this task.
    Task(TaskHandle),
}

impl<T> Call<T> {
    pub(crate) fn new(
        client: &Client,
        plan: Plan,
        decode: impl FnOnce(Value) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { client: client.clone(), plan, decode: Box::new(decode) }
    }

    /// How long it may go without progress, in place of the client's time limits.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.plan.time.timeout = Some(limit);
        self
    }

    /// How long it may take in spite of progress. The default is ten times its timeout.
    pub fn max_time(mut self, limit: Duration) -> Self {
        self.plan.time.max_time = Some(limit);
        self
    }

    /// Takes its progress. It must not block.
    pub fn on_progress(
        mut self,
        show: impl Fn(ProgressNotificationParams) + Send + Sync + 'static,
    ) -> Self {
        self.plan.on_progress = Some(Arc::new(show));
        self
    }

    /// Takes the state of its task, when that begins and whenever its status or message changes. It
    /// must not block.
    pub fn on_task(mut self, show: impl Fn(Task) + Send + Sync + 'static) -> Self {
        self.plan.on_task = Some(Arc::new(show));
        self
    }

    /// Adds a member to its `_meta`.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.plan.meta.insert(key.into(), value.into());
        self
    }

    /// Answers its questions, before the client's handlers.
    ///
    /// An older server on a duplex connection cannot say which call is asking. These handlers then
    /// get a question only if the server can be working on no other call, even a cancelled one.
    pub fn handlers(mut self, handlers: Handlers) -> Self {
        self.plan.handlers = handlers;
        self
    }

    /// Asks the server even if a cached result could be used.
    pub fn fresh(mut self) -> Self {
        self.plan.is_fresh = true;
        self
    }

    /// Gives the result as the server sent it, with any members that this version does not know.
    /// After [`detach`](Self::detach), that may be the result that announces a task.
    pub fn raw(self) -> Call<Value> {
        Call::new(&self.client, self.plan, Ok)
    }
}

impl<T: 'static> Call<T> {
    /// Ends as soon as the call becomes a task, which [`Client::follow_task`] can take up.
    pub fn detach(mut self) -> Call<Detached<T>> {
        self.plan.until = self.plan.until.min(Until::Task);
        let (tool, decode) = (self.plan.tool().map(String::from), self.decode);
        Call::new(&self.client, self.plan, |result| match rounds::task_id(&result)? {
            Some(id) => Ok(Detached::Task(TaskHandle::of_tool(id, tool))),
            None => decode(result).map(Detached::Done),
        })
    }
}

impl Call<CallToolResult> {
    /// Gives the tool's value: its structured content, or else its text. The tool's own failure is
    /// then an error.
    pub fn structured<T: DeserializeOwned>(self) -> Call<T> {
        let max_values = self.client.settings().limits.message_values;
        Call::new(&self.client, self.plan, move |result| decode::structured(result, max_values))
    }
}

impl<T: 'static> IntoFuture for Call<T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { (self.decode)(Run::new(self.client, self.plan).finish().await?) })
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.plan.method).finish()
    }
}
