//! Runs a handler, attempt after attempt, until it finishes or the client must come back.
//!
//! 1. If the request has `requestState`, that is opened, and the call's record is looked up. A
//!    record with a result or a task answers the request, and no handler runs. A first request
//!    with a call key gets its id from that (`keyed`), and looks for a record at its first step.
//! 2. An attempt runs the middleware and the handler against the journal.
//! 3. If it asked nothing and wrote no record, its outcome is the reply. Most calls end here.
//! 4. Otherwise the journal goes to the record, if there is one, as the lease is released.
//! 5. Open questions go to the client. A modern client gets them as the reply (`sealed`), and comes
//!    back at 1. An older one is asked while its request stays open (`live`), and the call goes on
//!    at 2. A task leaves them in its record, for `tasks/get`.

mod keyed;
mod live;
mod sealed;

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_protocol::{InputRequiredResult, ResultType};
use sealed::PreviousRound;

use super::{
    peer::Peer,
    request::Request,
    stream::{Exchange, ReplyStream},
    supervise::{Role, within_time_limit},
    timeout::within_timeout,
};
use crate::{
    base::{ToolError, is_large, off_workers, panic_error, runtime::Handle},
    core::{Call, CallKey, Ctx, Handler, Invocation, Next, Output},
    durable::{Found, Lease, another_store, find_record},
    replay::{Attempt, Ending, Journal, ReleaseReason},
    store::StoreError,
    wire::Outgoing,
};

/// Checks that the caller may use a definition, and gives the stream that runs its handler.
pub(super) fn start(
    request: &Request<'_>,
    name: &str,
    arguments: Option<Bytes>,
    handler: Handler,
) -> Result<Exchange, ToolError> {
    let previous = PreviousRound::of(request).filter(|_| handler.can_ask());
    let mut invocation =
        Invocation { name: name.to_owned(), arguments, handler, parsed: None, key: None };
    request.caller().authorize(invocation.entry().scopes())?;
    let call = request.call()?;
    invocation.count_parsed(&call)?;
    let is_later_round = previous.as_deref().is_some_and(PreviousRound::has_state);
    if let Some(key) = request.raw.params.meta.call_key.filter(|_| !is_later_round) {
        invocation.key = Some(CallKey::read(&call, key, request.raw.params.meta.resent)?.into());
    }
    let invocation = Arc::new(invocation);
    if invocation.task_options().is_some_and(|options| options.required) {
        call.require_tasks()?;
    }
    let role = if is_later_round { Role::Ending } else { Role::Call };
    let (peer, tool) =
        (request.peer.clone(), invocation.is_plain_tool().then(|| invocation.clone()));
    let is_large = is_large(request.raw.text.len());
    let work = move |call| async move {
        let rounds = Rounds { call, invocation, peer };
        if is_large {
            return rounds.run_off_workers(previous).await;
        }
        let outcome = rounds.run(previous).await;
        outcome.unwrap_or_else(|error| Some(rounds.error_reply(error)))
    };
    Ok(Exchange::Stream(
        ReplyStream::unboxed(call, request.peer.as_ref(), role, work).of_tool(tool),
    ))
}

/// The work of a task that is taken up from its record. Its outcome goes back there, so it has no
/// reply.
pub(super) async fn resume_task(
    call: Arc<Call>,
    invocation: Invocation,
    journal: Journal,
    lease: Lease,
) -> Option<Outgoing> {
    let caller = call.caller_id();
    let rounds = Rounds { call, invocation: invocation.into(), peer: None };
    let is_large = is_large(rounds.invocation.arguments.as_ref().map_or(0, Bytes::len));
    let work = Box::pin(async move {
        _ = rounds.attempt(rounds.context(Attempt::of(journal), Some(lease))).await;
    });
    if is_large {
        off_workers(caller, work).await
    } else {
        work.await
    }
    None
}

/// What stays the same in all the attempts of one request.
struct Rounds {
    call: Arc<Call>,
    invocation: Arc<Invocation>,
    peer: Option<Peer>,
}

/// What comes next.
enum Then {
    /// The request is over. There is no reply if a task's was sent earlier.
    End(Option<Outgoing>),
    Attempt(AttemptGuard),
}

/// The context of one attempt. Dropping this frees the attempt's lease, even if the handler has
/// given a clone of the context to something that lives on.
struct AttemptGuard(Ctx);

impl Drop for AttemptGuard {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl Rounds {
    async fn run(
        &self,
        previous: Option<Box<PreviousRound>>,
    ) -> Result<Option<Outgoing>, ToolError> {
        for limit in &self.invocation.mount().rate_limits {
            limit.admit(&self.call.server, &self.call.transport).await?;
        }
        let mut then = match previous {
            None if self.invocation.key.is_none() => {
                Then::Attempt(self.context(Attempt::default(), None))
            }
            previous => Box::pin(self.resume(previous.as_deref())).await?,
        };
        loop {
            then = match then {
                Then::Attempt(guard) => self.attempt(guard).await?,
                Then::End(reply) => return Ok(reply),
            };
        }
    }

    /// No `async fn`, so that the boxed future takes no room in that of every other call.
    fn run_off_workers(
        self,
        previous: Option<Box<PreviousRound>>,
    ) -> impl Future<Output = Option<Outgoing>> {
        off_workers(
            self.call.caller_id(),
            Box::pin(async move {
                self.run(previous).await.unwrap_or_else(|error| Some(self.error_reply(error)))
            }),
        )
    }

    fn context(&self, attempt: Attempt, lease: Option<Lease>) -> AttemptGuard {
        AttemptGuard(Ctx::new(
            self.call.clone(),
            Some(self.invocation.clone()),
            Some(attempt),
            lease,
        ))
    }

    fn reply(&self, outcome: Result<Output, ToolError>, had_answers: bool) -> Outgoing {
        self.invocation.reply(&self.call, outcome, had_answers)
    }

    fn error_reply(&self, error: ToolError) -> Outgoing {
        // Whether there were answers only affects the caching of a success.
        self.reply(Err(error), false)
    }

    /// Prepares the first attempt of a request that has state, answers or a call key.
    async fn resume(&self, previous: Option<&PreviousRound>) -> Result<Then, ToolError> {
        let attempt = match previous {
            Some(previous) => previous.open(&self.call, &self.invocation).await?,
            None => Attempt::default(),
        };
        if previous.is_some_and(PreviousRound::has_state) {
            return self.go_on_from_record(attempt).await;
        }
        let attempt = keyed::identify(&self.call, &self.invocation, attempt).await?;
        Ok(Then::Attempt(self.context(attempt, None)))
    }

    /// Prepares an attempt of a call that may have a record.
    fn go_on_from_record(&self, mut attempt: Attempt) -> BoxFuture<'_, Result<Then, ToolError>> {
        Box::pin(async move {
            let (call, id) = (&self.call, attempt.id().to_owned());
            let binding =
                attempt.is_keyed().then(|| self.invocation.binding_text(call)).transpose()?;
            let lease = call.lease(call.record_key(&id), Handle::current());
            let found =
                within_time_limit(call, pin!(find_record(&lease, binding.as_deref()))).await;
            let found = found.map_err(StoreError::into_refusal)?;
            call.effects.forget_unknown();
            if matches!(found, Found::Task(_) | Found::Result(_)) {
                call.note_repeat();
            }
            Ok(match found {
                Found::NoRecord if attempt.has_effect() => return Err(another_store()),
                Found::NoRecord => Then::Attempt(self.context(attempt, None)),
                Found::OtherCall => return Err(CallKey::used_for_another_call()),
                Found::Task(task) => Then::End(Some(call.task_reply(&id, &task))),
                Found::Result(result) => Then::End(Some(call.encoder().stored(&result))),
                Found::Unfinished(journal) => {
                    attempt.adopt(journal);
                    Then::Attempt(self.context(attempt, Some(lease)))
                }
            })
        })
    }

    async fn attempt(&self, guard: AttemptGuard) -> Result<Then, ToolError> {
        let (call, ctx) = (&self.call, &guard.0);
        // This block ends before the last await, so that its values take no room in the future.
        let concluding = {
            let handler = pin!(async {
                let running = AssertUnwindSafe(Next::run_all(ctx, &self.invocation));
                let result = running.catch_unwind().await;
                let result = result.unwrap_or_else(|panic| Err(panic_error(&*panic)));
                if !call.effects.are_running() {
                    return result;
                }
                // The handler has returned, but a clone of its context has an effect under way.
                Box::pin(call.effects.settled().map(|()| result)).await
            });
            let mut result = match self.invocation.timeout() {
                None => within_time_limit(call, handler).await,
                limit => {
                    let reply = |error| self.error_reply(error);
                    within_time_limit(
                        call,
                        Box::pin(within_timeout(call, limit, reply, handler)).as_mut(),
                    )
                    .await
                }
            };
            let (mut ending, journal) = ctx.end_attempt();
            if call.has_timed_out() {
                ending = Ok(Ending::Returned);
            }
            if matches!(ending, Ok(Ending::Returned))
                && let Some(cutting) = self.invocation.fit_budget(call, &mut result)
            {
                cutting.await;
            }
            if matches!(ending, Ok(Ending::Returned)) && !ctx.has_record() {
                return Ok(Then::End(Some(self.reply(result, ctx.input_round() > 0))));
            }
            Box::pin(self.conclude(ctx, result, ending, journal))
        };
        concluding.await
    }

    /// Ends an attempt that has open questions or a record.
    async fn conclude(
        &self,
        ctx: &Ctx,
        result: Result<Output, ToolError>,
        ending: Result<Ending, ToolError>,
        journal: Journal,
    ) -> Result<Then, ToolError> {
        let (call, had_answers) = (&self.call, ctx.input_round() > 0);
        let reply = |result| self.reply(result, had_answers);
        if call.is_task() {
            let has_failed = result.as_ref().map_or(true, Output::failed);
            let reason = match ending {
                // What a handler returns after a shutdown has cancelled it is not the task's
                // result.
                _ if call.is_interrupted() => ReleaseReason::TaskInterrupted,
                Ok(Ending::Returned) if has_failed && ctx.wait_for_operator().await => {
                    ReleaseReason::TaskInterrupted
                }
                Ok(Ending::Returned) => ReleaseReason::TaskEnded(reply(result).outcome()),
                Ok(Ending::Asking(questions)) => ReleaseReason::TaskAsked(journal, questions),
                Ok(Ending::Again) => ReleaseReason::TaskInterrupted,
                Err(error) => ReleaseReason::TaskEnded(self.error_reply(error).outcome()),
            };
            ctx.release(|| reason).await;
            return Ok(Then::End(None));
        }
        match ending? {
            Ending::Returned => {
                // A success is stored for a resend. An older client's runs the handler again, since a
                // stored result has the form of 2026-07-28.
                let can_be_resent = self.invocation.is_recognisable(call, had_answers)
                    && !call.revision.has_handshake();
                let is_success =
                    !call.is_cancelled() && result.as_ref().is_ok_and(|it| !it.failed());
                let reply = reply(result);
                let fits = reply.as_bytes().len() <= call.server.limits().journal_bytes;
                let stored = || {
                    (can_be_resent && is_success && fits).then(|| reply.outcome().ok()).flatten()
                };
                ctx.release(|| ReleaseReason::RequestEnded { journal, result: stored() }).await;
                Ok(Then::End(Some(reply)))
            }
            Ending::Again => {
                ctx.release(|| ReleaseReason::NothingToKeep).await;
                self.go_on_from_record(Attempt::of(journal)).await
            }
            Ending::Asking(questions) => {
                ctx.release(|| ReleaseReason::RequestEnded {
                    journal: journal.clone(),
                    result: None,
                })
                .await;
                // An older client with no handshake has declared no capability, and is never asked.
                if let Some(peer) = &self.peer {
                    let attempt =
                        Attempt::resume(Some(journal), live::ask(call, peer, questions).await?)?;
                    if attempt.has_effect() {
                        return self.go_on_from_record(attempt).await;
                    }
                    return Ok(Then::Attempt(self.context(attempt, None)));
                }
                let state = sealed::seal(call, &self.invocation, journal).await?;
                let body =
                    InputRequiredResult::new().input_requests(questions).request_state(state);
                Ok(Then::End(Some(
                    call.encoder().result(&body).finish_as(&ResultType::INPUT_REQUIRED),
                )))
            }
        }
    }
}
