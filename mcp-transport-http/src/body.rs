//! Reads request bodies within three limits: the size of one, the size of all that are in memory,
//! and the time that one takes to arrive.

use std::{pin::pin, time::Duration};

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::{StreamExt, future::poll_immediate};
use mcp_server::{
    Budget, Limits, Principal, Share,
    protocol::{
        frame::{MAX_DEPTH, Message, string},
        method,
    },
};

/// How much of each end of an oversized body is kept, to find the message's id for the refusal.
const KEPT_BYTES: usize = 1024;
/// How long the rest of a refused body is read and dropped. A client that is still sending when
/// the connection closes sees a reset instead of the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(1);
/// An answer or a cancellation up to this size is accepted even when its caller has no room,
/// because those end calls and so free room. A connection's own buffers are as large as this, so
/// the exception adds little memory.
const EXEMPT_BYTES: usize = 16 * 1024;
/// A caller who holds no more than this may use a budget's reserve, however low its limit is.
pub(crate) const FEW_BYTES: usize = 64 * 1024;

pub(crate) struct BodyReader {
    total: Budget,
    message_bytes: usize,
    time: Duration,
}

pub(crate) enum BodyError {
    TooLarge { start: Vec<u8>, end: Vec<u8> },
    NoRoom,
    TooSlow,
    Broken,
}

/// A body that counts against the total for as long as any part of it is in use.
struct CountedBody {
    bytes: Vec<u8>,
    share: Share,
}

impl AsRef<[u8]> for CountedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl BodyReader {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            total: Budget::new(limits.http_body_bytes, FEW_BYTES),
            message_bytes: limits.message_bytes,
            time: limits.http_body_time,
        }
    }

    pub(crate) async fn read(
        &self,
        body: Body,
        caller: Option<&Principal>,
    ) -> Result<Bytes, BodyError> {
        let mut collecting = pin!(self.collect(body, self.total.share(caller)));
        // Most bodies arrive together with their headers, so try once before setting a timer.
        if let Some(outcome) = poll_immediate(&mut collecting).await {
            return outcome;
        }
        let collecting = Box::pin(tokio::time::timeout(self.time, collecting));
        collecting.await.unwrap_or(Err(BodyError::TooSlow))
    }

    /// Bytes count against the total only as they arrive, so that a client cannot use up the total
    /// just by declaring a length.
    async fn collect(&self, body: Body, share: Share) -> Result<Bytes, BodyError> {
        let is_declared_too_large = body.size_hint().lower() > self.message_bytes as u64;
        let mut chunks = body.into_data_stream();
        if is_declared_too_large {
            return Err(discard(Vec::new(), chunks).await);
        }
        let mut counted_body = CountedBody { bytes: Vec::new(), share };
        let mut has_room = true;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| BodyError::Broken)?;
            counted_body.bytes.extend_from_slice(&chunk);
            if counted_body.bytes.len() > self.message_bytes {
                return Err(discard(std::mem::take(&mut counted_body.bytes), chunks).await);
            }
            has_room &= counted_body.share.grow(chunk.len());
            if !has_room && counted_body.bytes.len() > EXEMPT_BYTES {
                drop(counted_body);
                discard(Vec::new(), chunks).await;
                return Err(BodyError::NoRoom);
            }
        }
        if has_room || is_exempt(&counted_body.bytes) {
            Ok(Bytes::from_owner(counted_body))
        } else {
            Err(BodyError::NoRoom)
        }
    }
}

/// Whether it is a small notification or response, or a small request that answers or cancels.
pub(crate) fn is_exempt(body: &[u8]) -> bool {
    let Some(text) = (body.len() <= EXEMPT_BYTES).then(|| str::from_utf8(body).ok()).flatten()
    else {
        return false;
    };
    let mut has_state = false;
    let note_state =
        |name: &str, json| has_state |= name == "requestState" && string(json).is_some();
    match Message::read(text, MAX_DEPTH, note_state) {
        Ok(Message::Request { method, .. }) => {
            has_state || matches!(&*method, method::TASKS_CANCEL | method::TASKS_UPDATE)
        }
        other => other.is_ok(),
    }
}

/// Reads and drops the rest of a body. Returns `TooLarge` with its first and last bytes.
async fn discard(so_far: Vec<u8>, mut rest: BodyDataStream) -> BodyError {
    let (mut start, mut end) = (Vec::new(), Vec::new());
    let mut keep = |chunk: &[u8]| {
        start.extend(chunk.iter().take(KEPT_BYTES - start.len()));
        end.extend(&chunk[chunk.len().saturating_sub(KEPT_BYTES)..]);
        end.drain(..end.len().saturating_sub(KEPT_BYTES));
    };
    keep(&so_far);
    drop(so_far);
    let reading = async {
        while let Some(Ok(chunk)) = rest.next().await {
            keep(&chunk);
        }
    };
    _ = Box::pin(tokio::time::timeout(DISCARD_TIME, reading)).await;
    BodyError::TooLarge { start, end }
}
