//! One message in, and nothing, a reply or a stream out. This is the first of the two seams for
//! transports.
//!
//! A message flows through [`envelope`] (parse), [`era`] (which revision, and is it admitted),
//! [`dispatch`] (which method), and [`reply`] (encode).

mod batch;
mod dispatch;
mod envelope;
mod era;
mod handshake;
mod inbound;
mod invoke;
mod list;
#[cfg(feature = "otel")]
pub(crate) mod otel;
mod outgoing;
mod reply;
pub(crate) mod request;
mod routing;
mod stream;
mod telemetry;

use std::{mem, sync::Arc};

pub(crate) use batch::Batch;
use bytes::Bytes;
use dispatch::Dispatched;
pub(crate) use dispatch::METHODS;
pub(crate) use envelope::{Frame, Message};
pub use inbound::Inbound;
use mcp_protocol::{ErrorCode, ErrorObject, RequestId, Revision, method};
pub use outgoing::{Outgoing, Refusal};
pub(crate) use reply::Encoder;
pub use routing::{Routing, RoutingHeaders};
pub use stream::ReplyStream;
pub(crate) use telemetry::{Failure, task_span};

use crate::{
    Server, ToolError, access,
    call::{Call, Role},
    slots::Slots,
    subscription::{self, Start},
};

/// What a server makes of one message. A transport must deal with each case, so none will be added.
#[derive(Debug)]
#[must_use]
pub enum Exchange {
    /// There is nothing to send, as for a notification or a response.
    Nothing,
    /// The reply was at hand.
    Reply(Outgoing),
    /// There is work to do, which starts when the stream is first polled.
    Stream(ReplyStream),
}

impl Exchange {
    pub(crate) fn call(&self) -> Option<&Arc<Call>> {
        match self {
            Self::Stream(stream) => stream.call(),
            _ => None,
        }
    }
}

impl Server {
    /// Takes one message, or one batch, from a transport that pairs each request with its own
    /// response, as HTTP does. A duplex transport uses [`Connection`](crate::Connection) instead.
    ///
    /// It waits for nothing but the store, and that only for an older client's settings, answers
    /// and cancellations.
    pub async fn exchange(&self, frame: Bytes, inbound: Inbound<'_>) -> Exchange {
        match &mut Frame::parse(&frame, self.limits(), inbound.handshake_revision()) {
            parsed if inbound.has_unknown_session && !is_handshake(parsed) => {
                Exchange::Reply(unknown_session())
            }
            Frame::Single(message) => self.serve(&frame, message, &inbound).await,
            Frame::Batch(messages) => Box::pin(self.serve_batch(&frame, messages, &inbound)).await,
        }
    }

    async fn serve_batch(
        &self,
        frame: &Bytes,
        messages: &[&str],
        inbound: &Inbound<'_>,
    ) -> Exchange {
        let mut batch = Batch::new(self.limits());
        for message in messages {
            batch
                .add(self.serve(frame, &mut Message::parse(message, self.limits()), inbound).await);
        }
        batch.finish()
    }

    /// Opens the stream on which an older client hears of changes, for HTTP's GET. It has no
    /// reply, and ends when the client opens a newer one.
    ///
    /// It gives [`Exchange::Nothing`] if `inbound` has no session or the server has nothing that
    /// can change, and a reply if it refuses the stream.
    pub async fn listen(&self, inbound: Inbound<'_>) -> Exchange {
        if inbound.has_unknown_session {
            return Exchange::Reply(unknown_session());
        }
        self.open_change_stream(&inbound, Start::OnTime).await
    }

    pub(crate) async fn open_change_stream(&self, inbound: &Inbound<'_>, start: Start) -> Exchange {
        let Some(peer) = inbound.peer(self).filter(|_| subscription::can_change(self)) else {
            return Exchange::Nothing;
        };
        let revision = peer.session.revision();
        let opening = async {
            // A duplex connection opens the stream by itself, so no request counts against the
            // rate.
            match inbound.link {
                Some(_) => access::check_expiry(&inbound.transport)?,
                None => self.0.policy.admit(&inbound.transport)?,
            }
            // The stream takes its slot later, and has no reply in which to say that it got none.
            drop(Slots::take(&self.0.stream_slots)?);
            let call = request::call(self, inbound, 0.into(), revision, Default::default());
            let work = subscription::listen_as(call.clone(), peer, start).await;
            let work = work.map_err(ToolError::store_failed)?;
            Ok(ReplyStream::new(call, Role::Subscription, |_| work).without_reply())
        };
        let refusal = |error| Exchange::Reply(Outgoing::failed(None, error, revision));
        opening.await.map_or_else(refusal, Exchange::Stream)
    }

    /// The reply to a message past [`Limits::message_bytes`](crate::Limits::message_bytes), which
    /// the transport did not keep. A few hundred bytes from each end are enough to find the id.
    ///
    /// `None` if it is plainly a notification, or a response, which fails the call that waits for
    /// it.
    pub async fn refuse_oversized(
        &self,
        start: &[u8],
        end: &[u8],
        inbound: Inbound<'_>,
    ) -> Option<Outgoing> {
        let message = envelope::oversized(start, end, self.limits());
        match self.serve_other(message, &inbound).await {
            Exchange::Reply(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// It borrows the message, which is too large to move about.
    pub(crate) async fn serve(
        &self,
        frame: &Bytes,
        message: &mut Message<'_>,
        inbound: &Inbound<'_>,
    ) -> Exchange {
        let Message::Request(request) = message else {
            return Box::pin(self.serve_other(mem::replace(message, Message::Ignored), inbound))
                .await;
        };
        let later = match dispatch::dispatch(era::request(self, frame, request, inbound)) {
            Dispatched::Now(exchange) => return exchange,
            Dispatched::Later(later) => later,
        };
        later.await
    }

    async fn serve_other(&self, message: Message<'_>, inbound: &Inbound<'_>) -> Exchange {
        let stored = match (message, inbound.peer(self)) {
            (Message::Invalid(refusal), _) => return Exchange::Reply(refusal),
            (Message::Cancel(id), Some(peer)) => peer.cancel(&id).await,
            (Message::Answer(id, answer), Some(peer)) => {
                peer.answer(&id, answer, self.limits().answer_time).await
            }
            _ => Ok(()),
        };
        // Otherwise the client would take it as delivered.
        let Err(error) = stored.map_err(ToolError::store_failed) else { return Exchange::Nothing };
        Exchange::Reply(Outgoing::failed(None, error, UNNAMED_REVISION))
    }
}

/// The reply to a message that is no valid request.
pub(crate) fn invalid_request(id: Option<RequestId>, message: impl Into<String>) -> Outgoing {
    Outgoing::error(id, ErrorObject::new(ErrorCode::INVALID_REQUEST, message))
        .refusing(Refusal::Invalid)
}

fn is_handshake(frame: &Frame<'_>) -> bool {
    matches!(frame, Frame::Single(Message::Request(it)) if it.method == method::INITIALIZE)
}

fn unknown_session() -> Outgoing {
    let advice = "This `Mcp-Session-Id` is not known here; send `initialize` for a new one";
    invalid_request(None, advice).refusing(Refusal::UnknownSession)
}

/// What HTTP takes a request to be in when nothing names a revision. That revision had no header.
const UNNAMED_REVISION: Revision = Revision::V2025_03_26;
