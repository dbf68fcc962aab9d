//! Takes each message from the server to where it belongs.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock, Weak},
};

use mcp_protocol::{JsonObject, RequestId, Revision, meta_key, method};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Caller, Inbox, Shared, cache::Cache, clock::Pause};
use crate::{
    Direction, Error, ErrorKind, Outcome,
    rules::{
        decode::tolerantly,
        incoming::{self, Incoming},
    },
    secrets,
    transport::{Connection, Frames, Outgoing, Received},
};

pub(crate) struct Router {
    pub(super) shared: Arc<Shared>,
    pub(super) connection: Box<dyn Connection>,
    /// Set once the revision is known.
    pub(super) revision: OnceLock<Revision>,
    pub(super) state: Mutex<State>,
    pub(crate) cache: Mutex<Cache>,
    /// Set once an older server's own stream is asked for, and cancelled once that has been tried.
    pub(super) server_stream: OnceLock<CancellationToken>,
    /// New calls must use another session.
    pub(crate) retired: CancellationToken,
    pub(super) stop: CancellationToken,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) last_id: i64,
    pub(super) waiting: HashMap<i64, Waiting>,
    /// Requests that were given up, and that an older server may still be working on.
    pub(super) abandoned: HashSet<i64>,
    /// An older server's requests that are being answered, each with the signal that withdraws it.
    pub(super) questions: HashMap<RequestId, CancellationToken>,
    /// Subscriptions to an older server, whose notifications name none.
    pub(super) inboxes: Vec<Weak<Inbox>>,
    pub(super) ended: Option<Error>,
    /// Whether an older server over HTTP has turned out to have no stream of its own.
    pub(super) lacks_stream: bool,
    skipped: u64,
    last_skipped: Option<String>,
}

/// A request that waits for its reply.
pub(super) struct Waiting {
    pub(super) caller: Arc<Caller>,
    pub(super) reply: oneshot::Sender<Result<Value, Error>>,
    /// Whether its method can lead to questions and log messages.
    pub(super) can_ask: bool,
    /// Whether the server has shown that it began the request.
    pub(super) has_begun: bool,
    /// What an older server has asked for it so far, as `questions.rs` counts that.
    pub(super) asked: usize,
    /// Withdraws its questions when it ends.
    pub(super) ended: CancellationToken,
    /// A subscription has no time limit once it is acknowledged.
    pub(super) subscribed: Option<Pause>,
}

impl State {
    /// Fails a request that the server is still working on. It stays here, so that it is cancelled.
    pub(super) fn fail(&mut self, id: i64, error: Error) {
        if let Some(waiting) = self.waiting.get_mut(&id) {
            _ = std::mem::replace(&mut waiting.reply, oneshot::channel().0).send(Err(error));
        }
    }
}

impl Router {
    pub(super) fn new(shared: Arc<Shared>, connection: Box<dyn Connection>) -> Self {
        let stop = shared.closing.child_token();
        let cache = Mutex::new(Cache::new(shared.settings.limits.cache_bytes));
        let (revision, state, server_stream) = Default::default();
        Self {
            retired: stop.child_token(),
            shared,
            connection,
            revision,
            state,
            cache,
            server_stream,
            stop,
        }
    }

    /// Fails every request, and all later ones.
    pub(super) fn end(&self, error: Error) {
        let mut state = self.state.lock();
        state.ended = Some(error.clone());
        self.stop.cancel();
        for (_, waiting) in state.waiting.drain() {
            waiting.ended.cancel();
            _ = waiting.reply.send(Err(error.clone().with_outcome(Outcome::Unknown)));
        }
    }

    pub(super) fn is_older(&self) -> bool {
        self.revision.get().is_some_and(|revision| revision.has_handshake())
    }

    pub(super) async fn send(&self, message: Outgoing) -> Result<Option<Frames>, Error> {
        self.shared.settings.wire_trace.show(
            Direction::Sent,
            message.bytes(),
            usize::MAX,
            &self.shared.endpoint,
        );
        self.connection.send(message).await
    }

    /// Sends a notification or an answer.
    pub(super) async fn tell(&self, message: &impl Serialize) -> Result<(), Error> {
        self.send(Outgoing::new(message, self.revision.get().copied())).await.map(drop)
    }

    /// `stream_of` is the request on whose own stream the frame came. Gives the fault of any part of
    /// the frame that was skipped.
    pub(super) fn receive(
        self: &Arc<Self>,
        frame: &Received,
        stream_of: Option<i64>,
    ) -> Option<Error> {
        let settings = &self.shared.settings;
        if let Received::Frame(bytes) = frame {
            settings.wire_trace.show(
                Direction::Received,
                bytes,
                settings.limits.message_values,
                &self.shared.endpoint,
            );
        }
        let mut skipped = None;
        for message in incoming::read(frame, &settings.limits) {
            let taken = match message {
                Incoming::Reply(id, reply) => self.take_reply(id, reply, stream_of),
                Incoming::Request { id, method, params } => {
                    self.take_request(id, method, params, stream_of)
                }
                Incoming::Notification { method, params } => {
                    self.take_notification(&method, &params, stream_of);
                    Ok(())
                }
                Incoming::Unreadable(fault) => Err(fault),
            };
            skipped = taken.inspect_err(|fault| self.report_skipped(fault)).err().or(skipped);
        }
        skipped
    }

    /// What was skipped, which may be why a request got no reply.
    pub(crate) fn skipped(&self) -> Option<String> {
        let state = self.state.lock();
        let last = state.last_skipped.as_ref()?;
        Some(format!(
            "{} of the server's frames were skipped, the last because {last}",
            state.skipped
        ))
    }

    fn report_skipped(&self, fault: &Error) {
        let cause = secrets::hide(fault.message(), &self.shared.endpoint.secrets());
        let mut state = self.state.lock();
        state.skipped += 1;
        // A flood must not fill the log.
        if state.skipped <= 16 || state.skipped.is_power_of_two() {
            tracing::warn!(count = state.skipped, ?cause, "skipped output of the server");
        }
        state.last_skipped = Some(cause);
    }

    fn take_reply(
        &self,
        id: Option<RequestId>,
        reply: Result<Value, Error>,
        stream_of: Option<i64>,
    ) -> Result<(), Error> {
        let mut state = self.state.lock();
        let sent = id.as_ref().and_then(number).filter(|id| (1..=state.last_id).contains(id));
        let (id, reply) = match (sent, stream_of) {
            (Some(id), _) => (id, reply),
            // A server that could not read a request gives its error no id.
            (None, Some(own)) if id.is_none() && reply.is_err() => (own, reply),
            (None, Some(own)) => (own, Err(wrong_id(id, &reply))),
            (None, None) => return Err(wrong_id(id, &reply)),
        };
        state.abandoned.remove(&id);
        if let Some(waiting) = state.waiting.remove(&id) {
            let outcome = |error: Error| match waiting.has_begun {
                true => error.with_outcome(Outcome::Unknown),
                false => error,
            };
            _ = waiting.reply.send(reply.map_err(outcome));
        }
        Ok(())
    }

    fn take_notification(&self, method: &str, params: &Value, stream_of: Option<i64>) {
        let named = |id: &Value| stream_of.or_else(|| id.as_i64());
        match method {
            method::PROGRESS => {
                let Some(caller) = self.begun(named(&params[meta_key::PROGRESS_TOKEN])) else {
                    return;
                };
                caller.clock.note_progress();
                if let (Some(show), Ok(progress)) = (&caller.on_progress, tolerantly(params)) {
                    show(progress);
                }
            }
            method::MESSAGE => {
                // Over HTTP, a request's own messages come on its own stream.
                let only_asker =
                    || self.connection.is_duplex().then(|| self.only_asker()).flatten();
                let caller = self.begun(stream_of.or_else(only_asker));
                let handlers =
                    caller.as_ref().map_or(&self.shared.settings.handlers, |it| &it.handlers);
                if let (Some(show), Ok(message)) = (&handlers.on_log, tolerantly(params)) {
                    show(message);
                }
            }
            method::CANCELLED => self.take_cancellation(&params["requestId"]),
            _ => {
                self.cache.lock().take_change(method, params);
                match self.is_older() {
                    true => self.inboxes().iter().for_each(|inbox| inbox.take(method, params)),
                    false => self.take_change(
                        named(&params["_meta"][meta_key::SUBSCRIPTION_ID]),
                        method,
                        params,
                    ),
                }
            }
        }
    }

    /// An older server withdraws a question so, and a modern one ends a subscription.
    fn take_cancellation(&self, id: &Value) {
        let Ok(id) = RequestId::deserialize(id) else { return };
        let state = self.state.lock();
        state.questions.get(&id).inspect(|question| question.cancel());
        let waiting = number(&id).and_then(|id| state.waiting.get(&id));
        if waiting.is_some_and(|waiting| waiting.caller.inbox.is_some()) {
            drop(state);
            _ = self.take_reply(Some(id), Ok(JsonObject::new().into()), None);
        }
    }

    fn take_change(&self, subscription: Option<i64>, method: &str, params: &Value) {
        let mut state = self.state.lock();
        let Some(waiting) = subscription.and_then(|id| state.waiting.get_mut(&id)) else { return };
        let Some(inbox) = &waiting.caller.inbox else { return };
        if method == method::SUBSCRIPTIONS_ACKNOWLEDGED {
            waiting.subscribed = Some(waiting.caller.clock.pause());
            self.cache.lock().clear();
            inbox.open(tolerantly(&params["notifications"]).unwrap_or_default());
        } else {
            inbox.take(method, params);
        }
    }

    pub(crate) fn add_inbox(&self, inbox: &Arc<Inbox>) {
        let inboxes = &mut self.state.lock().inboxes;
        inboxes.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(inbox));
        inboxes.push(Arc::downgrade(inbox));
    }

    pub(crate) fn inboxes(&self) -> Vec<Arc<Inbox>> {
        self.state.lock().inboxes.iter().filter_map(Weak::upgrade).collect()
    }

    /// The request that a question or log message with no sign of its request must belong to.
    pub(super) fn only_asker(&self) -> Option<i64> {
        let state = self.state.lock();
        let mut askers = state.waiting.iter().filter(|(_, waiting)| waiting.can_ask);
        let (id, _) = askers.next()?;
        (askers.next().is_none() && state.abandoned.is_empty()).then_some(*id)
    }

    /// Notes that the server has begun a request, and gives that request's caller.
    fn begun(&self, id: Option<i64>) -> Option<Arc<Caller>> {
        let mut state = self.state.lock();
        let waiting = state.waiting.get_mut(&id?)?;
        waiting.has_begun = true;
        Some(waiting.caller.clone())
    }
}

fn number(id: &RequestId) -> Option<i64> {
    match id {
        RequestId::Number(number) => i64::try_from(*number).ok(),
        RequestId::String(_) => None,
    }
}

fn wrong_id(id: Option<RequestId>, reply: &Result<Value, Error>) -> Error {
    let id = serde_json::to_string(&id).expect("an id is JSON");
    let message = format!("a reply has the id {id:.100}, which was never sent");
    Error::unknown(ErrorKind::Protocol, message).with_note(reply.as_ref().err().map(Error::message))
}
