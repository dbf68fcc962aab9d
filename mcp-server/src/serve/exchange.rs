//! One frame in, and nothing, a reply or a stream out. This is the first of the two seams for
//! transports, and the second, `Connection`, is built on it.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcp_protocol::frame::Frame;

use super::{
    audit::Report,
    batch::Batch,
    change_stream::{self, Start},
    dispatch, era,
    inbound::{Inbound, UNNAMED_REVISION},
    message::{self, NoRequest, RawRequest},
    methods::tools,
    peer::Peer,
    request::Request,
    stream::Exchange,
};
use crate::{base::Refusal, core::Server, store::StoreError, wire::Outgoing};

impl Server {
    /// Takes one message, or one batch, from a transport that pairs each request with its own
    /// response, as HTTP does. A duplex transport uses [`Connection`](crate::Connection) instead.
    ///
    /// It waits only for a toolset's [source](crate::Toolset::source), for a draw from a
    /// [shared rate limit](crate::ServerBuilder::shared_rate_limit), and for the store to take an
    /// older client's settings, answers and cancellations.
    pub async fn exchange(&self, frame: Bytes, mut inbound: Inbound<'_>) -> Exchange {
        if inbound.has_unknown_session && !message::is_handshake(&frame, self.limits()) {
            return unknown_session().reported(Report::begin(self, &inbound.transport));
        }
        serve_frame(self, &frame, &mut inbound).await
    }

    /// Opens the stream on which an older client hears of changes, for HTTP's GET. It has no
    /// reply, and ends when the client opens a newer one.
    ///
    /// It gives [`Exchange::Nothing`] if `inbound` has no session or the server has nothing that
    /// can change, and a reply if it refuses the stream.
    pub async fn listen(&self, inbound: Inbound<'_>) -> Exchange {
        let report = Report::begin(self, &inbound.transport);
        let exchange = match inbound.has_unknown_session {
            true => unknown_session(),
            false => change_stream::open(self, &inbound, Start::OnTime).await,
        };
        exchange.reported(report)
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
        let report = Report::begin(self, &inbound.transport);
        let exchange =
            serve_other(self, message::oversized(start, end, self.limits()), &inbound).await;
        match exchange.reported(report) {
            Exchange::Reply(refusal) => Some(refusal),
            _ => None,
        }
    }
}

/// Serves a message or a batch. The rare cases are boxed here and in later steps, because an
/// `async fn` takes as much memory as the largest future that it may await, and is compiled again in
/// each crate that awaits it.
pub(super) async fn serve_frame(
    server: &Server,
    frame: &Bytes,
    inbound: &mut Inbound<'_>,
) -> Exchange {
    let mut report = Report::begin(server, &inbound.transport);
    let exchange = match message::split(frame, server.limits(), inbound.handshake_revision()) {
        Ok(Frame::Single(text)) => serve_message(server, frame, text, inbound, &mut report).await,
        Ok(Frame::Batch(texts)) => {
            report.discard();
            return serve_batch(server, frame, texts, inbound).await;
        }
        Err(other) => serve_other(server, other, inbound).await,
    };
    exchange.reported(report)
}

fn serve_batch<'a>(
    server: &'a Server,
    frame: &'a Bytes,
    texts: Vec<&'a str>,
    inbound: &'a mut Inbound<'_>,
) -> BoxFuture<'a, Exchange> {
    Box::pin(async move {
        let mut batch = Batch::new(server.limits(), inbound);
        for text in texts {
            let mut report = Report::begin(server, &inbound.transport);
            match serve_message(server, frame, text, inbound, &mut report).await {
                Exchange::Nothing => report.discard(),
                Exchange::Reply(reply) => batch.add_reply(reply, report),
                Exchange::Stream(stream) => stream.add_to(&mut batch, report),
            }
        }
        Exchange::of_batch(batch)
    })
}

/// `text` is a slice of `frame`.
async fn serve_message(
    server: &Server,
    frame: &Bytes,
    text: &str,
    inbound: &mut Inbound<'_>,
    report: &mut Report,
) -> Exchange {
    let raw = match RawRequest::read(text, server.limits()) {
        Ok(raw) => raw,
        Err(other) => return serve_other(server, other, inbound).await,
    };
    let request = Request::new(server, frame, &raw, inbound, era::revision_of(&raw, inbound));
    report.describe(&raw, |name| tools::inner_name(&request, name));
    if let Some(refusal) = inbound.link.as_ref().and_then(|link| link.refusal_of(&raw.id)) {
        return Exchange::Reply(refusal);
    }
    let exchange = dispatch::dispatch(&request).await;
    drop(request);
    // A duplex connection remembers its handshake, and the ids of its running calls.
    match (&inbound.link, &exchange) {
        (Some(_), Exchange::Reply(reply)) if let Some(session) = reply.session() => {
            inbound.session = Some(session.clone());
        }
        (Some(link), Exchange::Stream(stream)) => {
            stream.calls().iter().for_each(|call| link.register(call))
        }
        _ => {}
    }
    exchange
}

fn serve_other<'a>(
    server: &'a Server,
    message: NoRequest,
    inbound: &'a Inbound<'_>,
) -> BoxFuture<'a, Exchange> {
    Box::pin(async move {
        let peer = inbound.link.clone().map(Peer::Connected).or_else(|| inbound.peer(server));
        let delivered = async {
            match (message, peer) {
                (NoRequest::Invalid(refusal), _) => return Ok(Exchange::Reply(*refusal)),
                (NoRequest::Cancellation(id), Some(peer)) => {
                    if let Peer::Stored(_) = peer {
                        server.policy().admit_cancellation(&inbound.transport)?;
                    }
                    peer.cancel(&id).await.map_err(StoreError::into_refusal)?;
                }
                (NoRequest::Answer(id, answer), Some(peer)) => {
                    let answered = peer.answer(&id, *answer, server.limits().answer_time).await;
                    answered.map_err(StoreError::into_refusal)?;
                }
                _ => {}
            }
            Ok(Exchange::Nothing)
        };
        // Without an error, the client would believe that its message was delivered.
        let refusal = |error| Exchange::Reply(Outgoing::failed(None, error, UNNAMED_REVISION));
        delivered.await.unwrap_or_else(refusal)
    })
}

fn unknown_session() -> Exchange {
    let advice = "This `Mcp-Session-Id` is not known here; send `initialize` for a new one";
    Exchange::Reply(Outgoing::invalid_request(None, advice).with_refusal(Refusal::UnknownSession))
}
