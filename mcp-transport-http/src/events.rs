//! Writes messages as server-sent events. A large one is not copied, so it counts as unread until
//! it has been written.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use mcp_server::{Outgoing, ReplyStream};

use crate::unread::Unread;

/// A message up to this size is copied into its event, so that it is written in one piece.
const COPIED_BYTES: usize = 16 * 1024;
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// An event stream. Without a first message it opens with a comment, since some clients and
/// proxies wait for a byte of the body. It ends early at a message for which there is no room.
pub(crate) fn stream(
    first: Option<Outgoing>,
    rest: ReplyStream,
    keep_alive: Duration,
    unread: Unread,
) -> Response {
    // `None` stands for a comment.
    let rest = stream::unfold(rest, move |mut rest| async move {
        match tokio::time::timeout(keep_alive, rest.next()).await {
            Ok(message) => Some((Some(message?), rest)),
            Err(_) => Some((None, rest)),
        }
    });
    let events = stream::iter([first]).chain(rest).scan(unread, |unread, message| {
        let pieces = message.map_or(Some(vec![COMMENT]), |it| unread.count(it).map(event));
        std::future::ready(pieces.map(stream::iter))
    });
    let unbuffered = [("x-accel-buffering", HeaderValue::from_static("no"))];
    (unbuffered, response(events.flatten())).into_response()
}

/// A stream of just one message.
pub(crate) fn single(message: Bytes) -> Response {
    response(stream::iter(event(message)))
}

/// The pieces of an event. A message has no line break, so it is one line of data.
fn event(message: Bytes) -> Vec<Bytes> {
    let is_small = message.len() <= COPIED_BYTES;
    let pieces =
        [Bytes::from_static(b"event: message\ndata: "), message, Bytes::from_static(b"\n\n")];
    if is_small { vec![pieces.concat().into()] } else { pieces.into() }
}

fn response(pieces: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let headers = [
        (header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
    ];
    (headers, Body::from_stream(pieces.map(Ok::<_, Infallible>))).into_response()
}
