//! One call, from its first request to its result. This is the one loop for rounds.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use mcp_protocol::JsonObject;
use serde_json::Value;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::{Plan, Until, span};
use crate::{
    Client, Error, ErrorKind, Outcome, Question, TaskHandle,
    known_tool::KnownTool,
    random,
    rules::{
        resend::back_off,
        rounds::{self, Round},
    },
    session::{Caller, Clock, Session},
};

/// The longest wait before a round that had no question.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Run {
    pub(super) client: Client,
    pub(super) plan: Plan,
    pub(super) caller: Arc<Caller>,
    /// What has become of the call so far. It is unknown while a request is under way.
    pub(super) outcome: Outcome,
    /// The session that was used last.
    pub(super) session: Option<Arc<Session>>,
    pub(super) tool: Option<Arc<KnownTool>>,
    /// When the request in hand was first sent, if that copy may have run.
    pub(super) first_sent: Option<Instant>,
    pub(super) task: Option<TaskHandle>,
    /// Whether dropping this cancels `task`.
    pub(super) cancels_task: bool,
}

impl Run {
    pub(crate) fn new(client: Client, mut plan: Plan) -> Self {
        let settings = client.settings();
        let caller = Arc::new(Caller {
            clock: Clock::new(plan.time.or(settings.time)),
            handlers: mem::take(&mut plan.handlers).or(&settings.handlers),
            on_progress: plan.on_progress.take(),
            inbox: plan.inbox.take(),
        });
        let task = plan.followed.clone();
        let outcome = if task.is_some() { Outcome::Unknown } else { Outcome::NeverSent };
        Self {
            client,
            plan,
            caller,
            outcome,
            session: None,
            tool: None,
            first_sent: None,
            task,
            cancels_task: false,
        }
    }

    /// Only connects, with the resends and sign-ins that a call would have. Each attempt has the time
    /// limit, and its error says more than that of a call would.
    pub(crate) async fn connect(mut self) -> Result<Arc<Session>, Error> {
        let closing = self.client.0.shared.closing.clone();
        closing
            .run_until_cancelled(self.connect_with_remedies())
            .await
            .unwrap_or_else(|| Err(Error::closed()))
    }

    pub(crate) async fn finish(mut self) -> Result<Value, Error> {
        let has_span = self.client.settings().has_spans;
        let span = if has_span { span::begin(&self.plan) } else { Span::none() };
        let (clock, closing) = (self.caller.clock.clone(), self.client.0.shared.closing.clone());
        let ended = {
            // Pinned, since each future around it would otherwise hold and move a copy.
            let following = pin!(self.follow());
            let limited = closing.run_until_cancelled(clock.limit(following));
            limited.instrument(span.clone()).await.unwrap_or_else(|| Err(Error::closed()))
        };
        let ended = ended.map_err(|error| self.explain(error));
        span::end(&span, self.session.as_deref(), &ended);
        ended
    }

    /// The futures of the rarer paths are boxed, here and below, so that they do not make that of
    /// every call larger.
    async fn follow(&mut self) -> Result<Value, Error> {
        self.plan.fault.take().map_or(Ok(()), Err)?;
        let result = match self.task.clone() {
            Some(task) => Box::pin(self.follow_task(&task, None)).await?,
            None if self.plan.until == Until::Reply => return self.send(None).await,
            None => {
                let mut result = self.follow_rounds().await?;
                if self.plan.params.contains_key(rounds::OLDER_TASK) {
                    result = rounds::from_older_announcement(result);
                }
                match rounds::task_id(&result)? {
                    None => result,
                    Some(_) if self.plan.until == Until::Task => return Ok(result),
                    Some(id) => {
                        let task = TaskHandle::of_tool(id, self.plan.tool().map(String::from));
                        (self.task, self.cancels_task) = (Some(task.clone()), true);
                        Box::pin(self.follow_task(&task, Some(result))).await?
                    }
                }
            }
        };
        if self.client.settings().checks_output {
            #[cfg(feature = "validation")]
            self.check_output(&result).await?;
        }
        Ok(result)
    }

    /// Gives the first result that asks for no input.
    async fn follow_rounds(&mut self) -> Result<Value, Error> {
        let limits = self.client.settings().limits.clone();
        let mut empty_rounds = 0;
        for _ in 0..=limits.rounds {
            let result = self.send(None).await?;
            let Some(Round { questions, state }) = rounds::round(&result, &limits)? else {
                return Ok(result);
            };
            if questions.is_empty() {
                // The first such round may be a handover to another replica, which needs no wait.
                if empty_rounds > 0 {
                    let longest = LONGEST_PAUSE.min(*limits.poll_interval.end());
                    let pause = back_off(empty_rounds - 1, random::fraction()).min(longest);
                    tokio::time::sleep(pause).await;
                }
                empty_rounds += 1;
            }
            let mut answers = JsonObject::new();
            for question in questions {
                answers.insert(question.key.clone(), Box::pin(self.answer(question)).await?);
            }
            let answers = Some(answers).filter(|answers| !answers.is_empty()).map(Value::from);
            for (member, value) in [("inputResponses", answers), ("requestState", state)] {
                self.plan.params.remove(member);
                self.plan.params.extend(value.map(|value| (member.into(), value)));
            }
            self.caller.clock.note_progress();
        }
        Err(rounds::too_many_rounds(&limits))
    }

    pub(super) async fn answer(&self, question: Question) -> Result<Value, Error> {
        let _pause = self.caller.clock.pause();
        self.caller.handlers.answer(question).await.map_err(|error| {
            Error::unknown(
                ErrorKind::Question,
                format_args!("a question got no answer: {}", error.message),
            )
        })
    }

    /// A result that misses a schema from an earlier list gets a second check, against a new list.
    #[cfg(feature = "validation")]
    async fn check_output(&mut self, result: &Value) -> Result<(), Error> {
        let Some(session) = self.session.clone() else { return Ok(()) };
        if self.plan.followed.is_some() {
            self.look_up_tool(&session).await;
        }
        let schema = self.tool.as_ref().and_then(|tool| tool.output_schema.clone());
        let Some(schema) = schema else { return Ok(()) };
        let Err(mismatch) = schema.clone().check(result).await else { return Ok(()) };
        session.link.cache.lock().forget_tools();
        self.tool = None;
        self.look_up_tool(&session).await;
        match self.tool.as_ref().map(|tool| tool.output_schema.clone()) {
            Some(None) => Ok(()),
            Some(Some(new)) if !new.is_same_as(&schema) => new.check(result).await,
            _ => Err(mismatch),
        }
    }

    /// Gives an error the outcome of the whole call.
    fn explain(&mut self, error: Error) -> Error {
        let is_timeout = error.kind() == ErrorKind::TimedOut;
        // After any other failure, such as a lost poll, the task is left for its maker to follow again.
        self.cancels_task &= is_timeout && self.caller.clock.is_at_maximum()
            || matches!(error.kind(), ErrorKind::Question | ErrorKind::Limit);
        let skipped = self.session.as_ref().filter(|_| is_timeout).and_then(|it| it.link.skipped());
        let outcome = if is_timeout { self.outcome } else { self.outcome.worse(error.outcome()) };
        error
            .with_outcome(outcome)
            .with_task(self.task.clone())
            .with_note(skipped)
            .without(&self.client.0.shared.endpoint.secrets())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(task) = self.task.take().filter(|_| self.cancels_task) {
            let client = self.client.clone();
            self.client.0.shared.cancel_later(async move { client.cancel_task(&task).await });
        }
    }
}
