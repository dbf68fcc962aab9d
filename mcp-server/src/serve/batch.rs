//! Gathers the replies to a batch of 2025-03-26 into one array.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::stream::{BoxStream, SelectAll, StreamExt};
use mcp_protocol::{ErrorCode, ErrorObject, RequestId};
use serde::Deserialize;

use super::inbound::Inbound;
use crate::{
    base::{Budget, Limits, Share},
    core::Call,
    wire::{Outgoing, SMALL_BYTES, no_room_for_reply},
};

pub(super) struct Batch {
    /// The calls that its requests have started.
    calls: Vec<Arc<Call>>,
    running: SelectAll<BoxStream<'static, Outgoing>>,
    /// The replies so far, each after a comma.
    replies: Vec<u8>,
    limit: usize,
    /// The transport's budget for replies, and the part of it that these take.
    budget: Option<(Budget, Share)>,
}

impl Batch {
    pub(super) fn new(limits: &Limits, inbound: &Inbound<'_>) -> Self {
        Self {
            calls: Vec::new(),
            running: SelectAll::new(),
            replies: Vec::new(),
            limit: limits.result_bytes,
            budget: inbound.reply_budget.map(|it| (it.clone(), it.share(inbound.transport.get()))),
        }
    }

    /// Adds a call whose `messages` end with its reply.
    pub(super) fn add_call(&mut self, call: Arc<Call>, messages: BoxStream<'static, Outgoing>) {
        self.calls.push(call);
        self.running.push(messages);
    }

    pub(super) fn calls(&self) -> &[Arc<Call>] {
        &self.calls
    }

    /// Passes on the calls' notifications and questions, and at the end gives the array of replies.
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        while let Some(message) = ready!(self.running.poll_next_unpin(cx)) {
            if !message.is_reply() {
                return Poll::Ready(Some(message));
            }
            self.add_reply(&message);
        }
        Poll::Ready(self.take_reply())
    }

    /// A reply that would take the array past the size limit or the budget is replaced by an error.
    pub(super) fn add_reply(&mut self, reply: &Outgoing) {
        #[derive(Deserialize)]
        struct Identified {
            id: RequestId,
        }
        self.replies.push(b',');
        let Err(message) = self.make_room(reply.as_bytes().len()) else {
            return self.replies.extend(reply.as_bytes());
        };
        let id = serde_json::from_slice(reply.as_bytes()).ok().map(|Identified { id }| id);
        let error = Outgoing::error(id, ErrorObject::new(ErrorCode::INTERNAL_ERROR, message));
        self.replies.extend(error.as_bytes());
    }

    fn make_room(&mut self, bytes: usize) -> Result<(), String> {
        let length = self.replies.len() + bytes;
        if length > self.limit {
            return Err(format!("The batch's replies are past the limit of {} bytes", self.limit));
        }
        match self.budget.as_mut().filter(|_| length > SMALL_BYTES) {
            Some((budget, share)) => {
                share.overdraw(bytes).then_some(()).ok_or_else(|| no_room_for_reply(budget))
            }
            None => Ok(()),
        }
    }

    /// The array, unless it is empty.
    pub(super) fn take_reply(&mut self) -> Option<Outgoing> {
        let mut json = std::mem::take(&mut self.replies);
        *json.first_mut()? = b'[';
        json.push(b']');
        Some(Outgoing::reply(json).with_share(self.budget.take().map(|(_, share)| share)))
    }
}
