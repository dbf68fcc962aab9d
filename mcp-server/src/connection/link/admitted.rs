//! One frame's share of a connection: its ids, its bytes and its turns.

use std::sync::Arc;

use super::{Link, State};
use crate::{Outgoing, call::Call};

/// Roughly what a request costs beyond its text, for its task and its state.
const REQUEST_OVERHEAD: usize = 4096;

/// How things stand after a frame.
pub(crate) struct Load {
    pub(crate) is_full: bool,
    /// No other call of a silent tool is under way.
    pub(crate) is_alone: bool,
}

impl Link {
    /// Counts a frame's calls against the connection, and makes them known by their ids.
    pub(crate) fn admit(
        self: &Arc<Self>,
        calls: Calls,
        frame_bytes: usize,
        is_silent: bool,
    ) -> (Admitted, Load) {
        let bytes = frame_bytes + calls.as_slice().len() * REQUEST_OVERHEAD;
        let mut state = self.state.lock();
        let is_alone = state.silent_calls == 0;
        state.silent_calls += usize::from(is_silent);
        (state.senders, state.request_bytes) = (state.senders + 1, state.request_bytes + bytes);
        for call in calls.as_slice() {
            state.in_flight.insert(call.id.clone(), call.clone());
        }
        let (load, is_closed) = (Load { is_full: state.is_full(), is_alone }, state.is_closed);
        drop(state);
        if is_closed {
            calls.as_slice().iter().for_each(|call| call.cancel());
        }
        (
            Admitted {
                link: self.clone(),
                calls,
                bytes,
                is_silent,
                turns: 0,
                reply: None,
                after_reply: None,
            },
            load,
        )
    }
}

/// The calls of one frame.
pub(crate) enum Calls {
    Single(Option<Arc<Call>>),
    Batch(Vec<Arc<Call>>),
}

impl Calls {
    fn as_slice(&self) -> &[Arc<Call>] {
        match self {
            Self::Single(call) => call.as_slice(),
            Self::Batch(calls) => calls,
        }
    }
}

/// A frame's share of the connection, until it is dropped.
pub(crate) struct Admitted {
    link: Arc<Link>,
    calls: Calls,
    bytes: usize,
    is_silent: bool,
    turns: usize,
    reply: Option<Outgoing>,
    /// Boxed, since only a subscription has one.
    after_reply: Option<Box<Outgoing>>,
}

impl Admitted {
    pub(crate) fn link(&self) -> &Link {
        &self.link
    }

    fn count(&self) -> u32 {
        self.calls.as_slice().len().try_into().unwrap_or(u32::MAX)
    }

    /// Takes the turn of a connection that is not full, if nobody is ahead.
    pub(crate) fn try_turn(&mut self) -> bool {
        let Ok(turn) = self.link.turns.try_acquire_many(self.count()) else { return false };
        self.turns = turn.num_permits();
        turn.forget();
        true
    }

    /// Waits until its calls may run.
    pub(crate) async fn turn(&mut self) {
        // It may have its turn already, and must still wait for unsent replies.
        let (link, count) = (&*self.link, if self.turns == 0 { self.count() } else { 0 });
        let turn = async {
            let turn = link.turns.acquire_many(count).await.ok();
            if !link.state.lock().may_start() {
                let _head = link.head_of_queue.lock().await;
                link.until(State::may_start).await;
            }
            turn
        };
        let cancelled = async {
            for call in self.calls.as_slice() {
                call.cancellation.cancelled().await;
            }
        };
        // Calls that are all cancelled start no handler, so they need no turn.
        let turn = tokio::select! {
            biased;
            turn = turn => turn,
            () = cancelled => None,
        };
        self.turns += turn.as_ref().map_or(0, |turn| turn.num_permits());
        turn.into_iter().for_each(|turn| turn.forget());
    }

    /// Sets a message to follow the reply, with none between them.
    pub(crate) fn send_after_reply(&mut self, message: Outgoing) {
        self.after_reply = Some(message.into());
    }

    pub(crate) fn finish(mut self, reply: Option<Outgoing>) {
        self.reply = reply;
    }
}

impl Drop for Admitted {
    /// In one step, so that the peer may use an id again as soon as it has read the reply.
    fn drop(&mut self) {
        self.link.change(|state| {
            for call in self.calls.as_slice() {
                // After a cancellation, the id may already belong to a newer request.
                if let Some(newer) = state.in_flight.remove(&call.id)
                    && !Arc::ptr_eq(&newer, call)
                {
                    state.in_flight.insert(call.id.clone(), newer);
                }
            }
            state.silent_calls -= usize::from(self.is_silent);
            self.reply.take().into_iter().for_each(|reply| state.push(reply, None));
            self.after_reply.take().into_iter().for_each(|message| state.push(*message, None));
            (state.senders, state.request_bytes) =
                (state.senders - 1, state.request_bytes - self.bytes);
        });
        self.link.turns.add_permits(self.turns);
    }
}
