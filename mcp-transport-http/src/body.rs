//! Reads request bodies within three limits: the size of one, the size of all that are in memory,
//! and the time that one takes to arrive.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::{StreamExt, future::poll_immediate};
use mcp_server::{Limits, protocol::JsonObject};

/// How much of each end of an oversized body is kept, to find the message's id for the refusal.
const KEPT_BYTES: usize = 1024;
/// How long the rest of a refused body is read and dropped. A client that is still sending when
/// the connection closes sees a reset instead of the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(1);
/// A notification or a response up to this size is accepted even when the total is at its limit,
/// because answers and cancellations end calls and so free room. A connection's own buffers are as
/// large as this, so the exception adds little memory.
const EXEMPT_BYTES: usize = 16 * 1024;

pub(crate) struct BodyReader {
    held_bytes: Arc<AtomicUsize>,
    total_bytes: usize,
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
    counted: usize,
    total: Arc<AtomicUsize>,
}

impl CountedBody {
    /// Adds `size` bytes to the total, or returns false if that would exceed `limit`.
    fn try_count(&mut self, size: usize, limit: usize) -> bool {
        let grown = |total: usize| total.checked_add(size).filter(|total| *total <= limit);
        self.total.fetch_update(Relaxed, Relaxed, grown).map(|_| self.counted += size).is_ok()
    }
}

impl Drop for CountedBody {
    fn drop(&mut self) {
        self.total.fetch_sub(self.counted, Relaxed);
    }
}

impl AsRef<[u8]> for CountedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl BodyReader {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            held_bytes: Arc::default(),
            total_bytes: limits.http_body_bytes,
            message_bytes: limits.message_bytes,
            time: limits.http_body_time,
        }
    }

    pub(crate) async fn read(&self, body: Body) -> Result<Bytes, BodyError> {
        let mut collecting = pin!(self.collect(body));
        // Most bodies arrive together with their headers, so try once before setting a timer.
        if let Some(outcome) = poll_immediate(&mut collecting).await {
            return outcome;
        }
        let collecting = Box::pin(tokio::time::timeout(self.time, collecting));
        collecting.await.unwrap_or(Err(BodyError::TooSlow))
    }

    /// Bytes count against the total only as they arrive, so that a client cannot use up the total
    /// just by declaring a length.
    async fn collect(&self, body: Body) -> Result<Bytes, BodyError> {
        let is_declared_too_large = body.size_hint().lower() > self.message_bytes as u64;
        let mut chunks = body.into_data_stream();
        if is_declared_too_large {
            return Err(discard(Vec::new(), chunks).await);
        }
        let mut counted_body =
            CountedBody { bytes: Vec::new(), counted: 0, total: self.held_bytes.clone() };
        let mut has_room = true;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| BodyError::Broken)?;
            counted_body.bytes.extend_from_slice(&chunk);
            if counted_body.bytes.len() > self.message_bytes {
                return Err(discard(std::mem::take(&mut counted_body.bytes), chunks).await);
            }
            has_room &= counted_body.try_count(chunk.len(), self.total_bytes);
            if !has_room && counted_body.bytes.len() > EXEMPT_BYTES {
                drop(counted_body);
                discard(Vec::new(), chunks).await;
                return Err(BodyError::NoRoom);
            }
        }
        if has_room || is_notification_or_response(&counted_body.bytes) {
            Ok(Bytes::from_owner(counted_body))
        } else {
            Err(BodyError::NoRoom)
        }
    }
}

fn is_notification_or_response(body: &[u8]) -> bool {
    serde_json::from_slice::<JsonObject>(body)
        .is_ok_and(|message| !message.contains_key("id") || !message.contains_key("method"))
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
