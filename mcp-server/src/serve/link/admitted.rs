//! One frame's share of a connection: its ids, its bytes and its turns.

use std::sync::Arc;

use super::{Link, LinkState};
use crate::{core::Call, wire::Outgoing};

/// Roughly what a request costs beyond its text, for its task and its state.
const REQUEST_OVERHEAD: usize = 4096;

/// Counts a frame against its connection, until it is dropped.
pub(crate) struct Admitted {
    link: Arc<Link>,
    calls: Calls,
    bytes: usize,
    turns: usize,
    /// The connection was full once this frame was counted.
    made_full: bool,
    reply: Option<Outgoing>,
    /// Boxed, since only a subscription has one.
    after_reply: Option<Box<Outgoing>>,
}

/// The calls of a frame. Most have one, which then needs no allocation.
enum Calls {
    One([Arc<Call>; 1]),
    Other(Vec<Arc<Call>>),
}

impl Admitted {
    pub(crate) fn new(link: &Arc<Link>, calls: &[Arc<Call>], frame_bytes: usize) -> Self {
        let copied: Option<usize> = calls.iter().map(|call| call.copied_bytes).sum();
        let bytes = copied.unwrap_or(frame_bytes) + calls.len() * REQUEST_OVERHEAD;
        let calls = match calls {
            [call] => Calls::One([call.clone()]),
            calls => Calls::Other(calls.to_vec()),
        };
        let mut state = link.state.lock();
        (state.senders, state.request_bytes) = (state.senders + 1, state.request_bytes + bytes);
        let made_full = state.is_full();
        drop(state);
        Self {
            link: link.clone(),
            calls,
            bytes,
            turns: 0,
            made_full,
            reply: None,
            after_reply: None,
        }
    }

    pub(crate) fn link(&self) -> &Link {
        &self.link
    }

    fn calls(&self) -> &[Arc<Call>] {
        match &self.calls {
            Calls::One(call) => call,
            Calls::Other(calls) => calls,
        }
    }

    fn turns_needed(&self) -> u32 {
        (self.calls().len() - self.turns).try_into().unwrap_or(u32::MAX)
    }

    /// Takes its turns without waiting, if the connection is not full and no call is ahead.
    pub(crate) fn try_turn(&mut self) -> bool {
        if self.made_full {
            return false;
        }
        let Ok(turns) = self.link.turns.try_acquire_many(self.turns_needed()) else { return false };
        self.turns += turns.num_permits();
        turns.forget();
        true
    }

    /// Waits until its calls may run: they have their turns, and the connection may start requests.
    pub(crate) async fn turn(&mut self) {
        let link = &*self.link;
        let turns = async {
            let turns = link.turns.acquire_many(self.turns_needed()).await.ok();
            if !link.state.lock().may_start() {
                let _first = link.first_in_line.lock().await;
                link.until(LinkState::may_start).await;
            }
            turns
        };
        let cancelled = async {
            for call in self.calls() {
                call.cancellation().cancelled().await;
            }
        };
        // Calls that are all cancelled start no handler, so they need no turn.
        let turns = tokio::select! {
            biased;
            turns = turns => turns,
            () = cancelled => None,
        };
        if let Some(turns) = turns {
            self.turns += turns.num_permits();
            turns.forget();
        }
    }

    /// Sets a message to follow the reply, with none between them.
    pub(crate) fn send_after_reply(&mut self, message: Outgoing) {
        self.after_reply = Some(message.into());
    }

    /// Queues the frame's reply for the transport, and gives back its share of the connection.
    /// `Drop` does both, as `self` goes out of scope here.
    pub(crate) fn finish(mut self, reply: Option<Outgoing>) {
        self.reply = reply;
    }
}

impl Drop for Admitted {
    /// Frees the ids and queues the reply under one lock, so that the client may use an id again as
    /// soon as it has read the reply.
    fn drop(&mut self) {
        let (reply, after_reply) = (self.reply.take(), self.after_reply.take());
        self.link.change(|state| {
            for call in self.calls() {
                // After a cancellation, the id may already belong to a newer request.
                if let Some(newer) = state.in_flight.remove(&call.id)
                    && !Arc::ptr_eq(&newer, call)
                {
                    state.in_flight.insert(call.id.clone(), newer);
                }
            }
            reply.into_iter().for_each(|reply| state.push(reply, None));
            after_reply.into_iter().for_each(|message| state.push(*message, None));
            (state.senders, state.request_bytes) =
                (state.senders - 1, state.request_bytes - self.bytes);
        });
        self.link.turns.add_permits(self.turns);
    }
}
