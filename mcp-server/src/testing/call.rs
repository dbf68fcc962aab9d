//! One call from a [`TestClient`]. `mcp_client` takes it through its rounds and any task, and this
//! shows each event on the way, and answers from a script.

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    marker::PhantomData,
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use mcp_client::{Client, Endpoint, ErrorKind, Handlers, Question, ServerInfo};
use mcp_protocol::{
    CancelledNotificationParams, ErrorCode, ErrorObject, InputRequest, JsonObject, LoggingLevel,
    LoggingMessageNotificationParams, Notification, ProgressNotificationParams, ServerCapabilities,
    Task, meta_key, method,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{TestClient, decode, info, route::Route};
use crate::Server;

pub(super) const POLL: Duration = Duration::from_millis(10);

/// Something that a client saw before a call's result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A progress notification.
    Progress(ProgressNotificationParams),
    /// A log message.
    Log(LoggingMessageNotificationParams),
    /// A question, and its key. It is answered when the call is next driven.
    Question(String, InputRequest),
    /// The call became a task, or that task's status or message changed.
    Task(Box<Task>),
}

/// A call that is sent when it is first driven. Await it for the result, or follow it with
/// [`next`](Self::next) first.
///
/// # Panics
///
/// Driving it past a question with no scripted answer panics, and names the question.
#[must_use = "a call is not sent until it is awaited"]
pub struct TestCall<T> {
    pub(super) route: Route,
    pub(super) params: Value,
    script: HashMap<String, VecDeque<Value>>,
    log_level: Option<LoggingLevel>,
    follows_tasks: bool,
    /// The lock only keeps the call `Sync`.
    stage: Mutex<Stage>,
    /// The key of the question last shown, and where its answer goes.
    shown: Option<(String, oneshot::Sender<Value>)>,
    /// The id of the task that the call became.
    task_id: Option<String>,
    result: PhantomData<fn() -> T>,
}

enum Stage {
    Unsent,
    Running(BoxFuture<'static, Result<Value, mcp_client::Error>>, mpsc::UnboundedReceiver<Seen>),
    /// Events may still wait to be shown.
    Done(Result<Value, mcp_client::Error>, VecDeque<Seen>),
}

/// An event, and for a question, where its answer goes.
type Seen = (Event, Option<oneshot::Sender<Value>>);

impl<T> TestCall<T> {
    pub(super) fn new(client: TestClient, method: &str, mut params: Value) -> Self {
        let token = &mut params["_meta"][meta_key::PROGRESS_TOKEN];
        if token.is_null() {
            *token = "progress".into();
        }
        Self {
            route: Route::new(client, method),
            params,
            script: HashMap::new(),
            log_level: None,
            follows_tasks: false,
            stage: Mutex::new(Stage::Unsent),
            shown: None,
            task_id: None,
            result: PhantomData,
        }
    }

    pub(super) fn following_tasks(self) -> Self {
        Self { follows_tasks: true, ..self }
    }

    /// Scripts the user agreeing to the [`Ctx::confirm`](crate::Ctx::confirm) with this key.
    pub fn confirm(self, key: &str) -> Self {
        self.accept(key, json!({ "confirm": true }))
    }

    /// Scripts the user filling in the form with this key.
    pub fn accept(self, key: &str, content: Value) -> Self {
        self.answer(key, json!({ "action": "accept", "content": content }))
    }

    /// Scripts the user declining the question with this key.
    pub fn decline(self, key: &str) -> Self {
        self.answer(key, json!({ "action": "decline" }))
    }

    /// Scripts any response. Several for one key are used in order, and the last one repeats.
    pub fn answer(mut self, key: &str, response: Value) -> Self {
        self.script.entry(key.to_owned()).or_default().push_back(response);
        self
    }

    /// Asks for log messages at this level and above.
    pub fn log_level(mut self, level: LoggingLevel) -> Self {
        self.log_level = Some(level);
        self
    }

    /// Sends the rest of the call to another server, as after a restart or to another replica.
    ///
    /// # Panics
    ///
    /// With a client before 2026-07-28, whose call is one open request.
    pub fn move_to(&mut self, server: &Server) {
        assert!(
            !self.route.client().revision.has_handshake(),
            "an older client's call cannot move"
        );
        self.route.move_to(server);
    }

    /// Drives the call to its next event. `None` once its result is there.
    pub async fn next(&mut self) -> Option<Event> {
        self.answer_shown();
        let (event, answer) = self.drive().await?;
        match (&event, answer) {
            (Event::Question(key, _), Some(answer)) => self.shown = Some((key.clone(), answer)),
            (Event::Task(task), _) => self.task_id = Some(task.task_id.clone()),
            _ => {}
        }
        Some(event)
    }

    /// Drives the call to its end, and gives every event on the way. Await it next for the result.
    pub async fn events(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }

    /// Cancels the call in the revision's own way. Drive it to an event first, so that its handler
    /// has started.
    pub async fn cancel(mut self) {
        let client = self.route.client();
        if let Some(id) = &self.task_id {
            _ = client.request(method::TASKS_CANCEL, json!({ "taskId": id })).await;
        } else if let Some(id) =
            self.route.open_request().filter(|_| client.revision.has_handshake())
        {
            let params = CancelledNotificationParams::new(id);
            _ = client.send(&Notification::new(method::CANCELLED, params)).await;
            while self.drive().await.is_some() {}
        }
    }

    async fn drive(&mut self) -> Option<Seen> {
        if matches!(self.stage.get_mut(), Stage::Unsent) {
            *self.stage.get_mut() = self.start();
        }
        let stage = self.stage.get_mut();
        if let Stage::Running(call, events) = stage {
            tokio::select! {
                biased;
                Some(seen) = events.recv() => return Some(seen),
                outcome = call => {
                    let unshown = std::iter::from_fn(|| events.try_recv().ok()).collect();
                    *stage = Stage::Done(outcome, unshown);
                }
            }
        }
        let Stage::Done(_, unshown) = stage else { unreachable!("the call has ended") };
        unshown.pop_front()
    }

    fn start(&self) -> Stage {
        let (sender, events) = mpsc::unbounded_channel();
        let show = Arc::new(move |event: Event, answer| _ = sender.send((event, answer)));
        let [ask, log, progress, task] = std::array::from_fn(|_| show.clone());
        let TestClient { revision, capabilities, .. } = self.route.client();
        let handlers = Handlers::new()
            .declare(capabilities)
            .on_log(move |message| log(Event::Log(message), None))
            .any(move |Question { key, method, params, .. }| {
                // An older server's request has the key in its id, after a colon.
                let in_id = key.split_once(':').filter(|_| revision.has_handshake());
                let key = in_id.map_or(&*key, |(_, key)| key).to_owned();
                let (sender, answer) = oneshot::channel();
                ask(
                    Event::Question(key, decode(json!({ "method": method, "params": params }))),
                    Some(sender),
                );
                async {
                    // A call that is dropped answers nothing.
                    let Ok(answer) = answer.await else { return std::future::pending().await };
                    Ok(answer)
                }
            });
        let client = Client::builder(info().name, info().version)
            .known_server(ServerInfo::new(
                revision,
                ServerCapabilities::new().logging(JsonObject::new()),
            ))
            .without_tasks()
            .without_tool_lookup()
            .without_spans()
            .timeout(Duration::MAX)
            .limits(|limits| {
                (limits.message_bytes, limits.message_values) = (usize::MAX, usize::MAX);
                (limits.rounds, limits.questions) = (u32::MAX, usize::MAX);
                (limits.resends, limits.poll_interval) = (0, POLL..=POLL);
            })
            .build(Endpoint::new(self.route.clone()));
        let call = (client.call(self.route.method(), &self.params))
            .handlers(self.log_level.into_iter().fold(handlers, Handlers::log_level))
            .on_progress(move |report| progress(Event::Progress(report), None))
            .on_task(move |state| task(Event::Task(state.into()), None));
        Stage::Running(
            if self.follows_tasks { call } else { call.detach().raw() }.into_future(),
            events,
        )
    }

    fn answer_shown(&mut self) {
        let Some((key, answer)) = self.shown.take() else { return };
        // A task adds `#` and a number to a key that it asks again. The script has the plain key.
        let base = key
            .rsplit_once('#')
            .filter(|_| self.task_id.is_some() && !self.script.contains_key(&key));
        let script = self.script.entry(base.map_or(&*key, |(base, _)| base).into()).or_default();
        let response = if script.len() > 1 { script.pop_front() } else { script.front().cloned() };
        _ = answer.send(response.unwrap_or_else(|| panic!("no answer is scripted for `{key}`")));
    }
}

impl<T> fmt::Debug for TestCall<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_struct("TestCall");
        call.field("method", &self.route.method())
            .field("params", &self.params)
            .finish_non_exhaustive()
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for TestCall<T> {
    type Output = Result<T, ErrorObject>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            while self.next().await.is_some() {}
            let Stage::Done(outcome, _) = self.stage.into_inner() else {
                unreachable!("events end only with a result")
            };
            outcome.map(decode).map_err(|error| match error.server_error() {
                Some(error) => error.clone(),
                None if error.kind() == ErrorKind::TaskCancelled => {
                    ErrorObject::new(ErrorCode::INTERNAL_ERROR, "The task was cancelled")
                }
                None => panic!("the call ended with no reply that the protocol allows: {error}"),
            })
        })
    }
}
