//! What a connection's requests share: their ids, their unsent messages, and a budget of turns and
//! bytes. All of it is under one lock, which a quick call takes four times.

mod admitted;

use std::{
    collections::{BTreeMap, VecDeque},
    pin::pin,
    sync::{Arc, atomic::AtomicUsize},
    task::{Poll, Waker},
};

pub(super) use admitted::{Admitted, Calls};
use mcp_protocol::RequestId;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{
    Outgoing, Server,
    call::Call,
    store::{AnyStore, Records},
};

/// Unsent replies up to which a full connection still reads, to find the answer that a call waits
/// for. Past it the peer is not reading, and refusals would only pile up.
const REFUSAL_BYTES: usize = 1024 * 1024;
/// Roughly what a queued message costs beyond its text.
const MESSAGE_OVERHEAD: usize = 256;

pub(crate) struct Link {
    /// An older client's settings and answers. They concern no other connection or replica.
    /// Using them never waits, which is what makes `Connection::receive` safe to cancel.
    records: Records,
    turns: Semaphore,
    /// Held by the one request that waits for unsent replies to drain, so that only it is woken.
    head_of_queue: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    /// Told of every change to a full connection.
    changed: Notify,
    input_ended: CancellationToken,
    /// Requests that have a task, which no worker has come to yet.
    pub(super) unpolled: AtomicUsize,
}

#[derive(Default)]
struct State {
    in_flight: BTreeMap<RequestId, Arc<Call>>,
    /// It has no bound of its own: reading and starting requests stop instead. A sender hears when
    /// its message is taken.
    queue: VecDeque<(Outgoing, Option<oneshot::Sender<()>>)>,
    writer: Option<Waker>,
    /// The input, and each [`Admitted`]. The output ends after the last.
    senders: usize,
    /// Those of them that run a silent tool.
    silent_calls: usize,
    limit: usize,
    request_bytes: usize,
    unsent_bytes: usize,
    calls_awaiting_answers: usize,
    is_closed: bool,
}

impl State {
    fn is_full(&self) -> bool {
        self.request_bytes + self.unsent_bytes >= self.limit
    }

    fn has_room_to_read(&self) -> bool {
        !self.is_full() || self.calls_awaiting_answers > 0 && self.unsent_bytes < REFUSAL_BYTES
    }

    /// No request starts while the connection is full of unsent replies, since a small request can
    /// have a large one.
    fn may_start(&self) -> bool {
        !self.is_full() || self.unsent_bytes == 0
    }

    fn push(&mut self, message: Outgoing, taken: Option<oneshot::Sender<()>>) {
        if !self.is_closed {
            self.unsent_bytes += message.allocated() + MESSAGE_OVERHEAD;
            self.queue.push_back((message, taken));
        }
    }
}

/// Why a request is not served.
pub(super) enum Objection {
    IdInFlight,
    /// The connection is full, and is reading only to find an answer.
    Full,
}

impl Link {
    pub(super) fn new(server: &Server) -> Self {
        let limits = server.limits();
        Self {
            records: Records::new(AnyStore::immediate(), ""),
            turns: Semaphore::new(limits.connection_requests.min(Semaphore::MAX_PERMITS)),
            head_of_queue: tokio::sync::Mutex::default(),
            state: State { senders: 1, limit: limits.connection_bytes, ..State::default() }.into(),
            changed: Notify::new(),
            input_ended: CancellationToken::new(),
            unpolled: AtomicUsize::new(0),
        }
    }

    pub(crate) fn records(&self) -> &Records {
        &self.records
    }

    pub(super) fn objection(&self, id: &RequestId) -> Option<Objection> {
        let state = self.state.lock();
        if state.in_flight.contains_key(id) {
            return Some(Objection::IdInFlight);
        }
        (state.is_full() && state.calls_awaiting_answers > 0).then_some(Objection::Full)
    }

    pub(super) fn cancel(&self, id: &RequestId) {
        let call = self.state.lock().in_flight.remove(id);
        call.inspect(|call| call.cancel());
    }

    /// Gives up on a peer that can no longer be written to.
    pub(super) fn close(&self) {
        let (calls, _unsent) = self.change(|state| {
            (state.is_closed, state.unsent_bytes) = (true, 0);
            (std::mem::take(&mut state.in_flight), std::mem::take(&mut state.queue))
        });
        calls.values().for_each(|call| call.cancel());
    }

    pub(super) fn end_input(&self) {
        self.input_ended.cancel();
        self.change(|state| state.senders -= 1);
    }

    pub(crate) async fn input_ended(&self) {
        self.input_ended.cancelled().await;
    }

    /// Keeps the connection reading for as long as a call waits for an answer.
    pub(crate) fn await_answer(self: &Arc<Self>) -> AwaitingAnswer {
        self.change(|state| state.calls_awaiting_answers += 1);
        AwaitingAnswer(self.clone())
    }

    pub(super) async fn room_to_read(&self) {
        self.until(State::has_room_to_read).await;
    }

    pub(super) fn send(&self, message: Outgoing) {
        self.change(|state| state.push(message, None));
    }

    /// Waits until the transport has taken the message. False if it never will.
    pub(super) async fn send_and_wait(&self, message: Outgoing) -> bool {
        let (taken, wait) = oneshot::channel();
        self.change(|state| state.push(message, Some(taken)));
        wait.await.is_ok()
    }

    /// The next message to write. If there is none yet, `waker` hears of it.
    pub(super) fn take(&self, waker: Option<&Waker>) -> Poll<Option<Outgoing>> {
        self.change(|state| match state.queue.pop_front() {
            Some((message, taken)) => {
                state.unsent_bytes -= message.allocated() + MESSAGE_OVERHEAD;
                Poll::Ready(Some((message, taken)))
            }
            None if state.senders == 0 => Poll::Ready(None),
            None => {
                state.writer = waker.cloned().or(state.writer.take());
                Poll::Pending
            }
        })
        .map(|next| {
            let (message, taken) = next?;
            _ = taken.map(|taken| taken.send(()));
            Some(message)
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        // Whoever waits found the connection full.
        let may_have_waiters = state.is_full();
        let output = change(&mut state);
        let has_news = !state.queue.is_empty() || state.senders == 0;
        let writer = state.writer.take_if(|_| has_news);
        drop(state);
        if may_have_waiters {
            self.changed.notify_waiters();
        }
        writer.into_iter().for_each(Waker::wake);
        output
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = pin!(self.changed.notified());
            let is_done = |state: &State| state.is_closed || holds(state);
            if is_done(&self.state.lock()) {
                return;
            }
            changed.await;
        }
    }
}

pub(crate) struct AwaitingAnswer(Arc<Link>);

impl Drop for AwaitingAnswer {
    fn drop(&mut self) {
        self.0.change(|state| state.calls_awaiting_answers -= 1);
    }
}
