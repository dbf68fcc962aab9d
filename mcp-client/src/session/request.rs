//! Sends one request, and waits for its reply. Dropping the wait cancels the request.

use std::sync::Arc;

use mcp_protocol::{
    CancelledNotificationParams, JsonObject, Notification, Revision, header::Marked, meta_key,
    method,
};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_stream::StreamExt;
use tokio_util::sync::CancellationToken;

use super::{Caller, Link, router::Waiting};
use crate::{
    Error, ErrorKind, Outcome,
    rules::{resend, routing},
    settings::Description,
    transport::{Frames, Outgoing},
};

/// With this many, an older server is taken to be working on one for good.
const MAX_ABANDONED: usize = 1024;

pub(crate) struct Request<'a> {
    pub(crate) revision: Revision,
    pub(crate) method: &'a str,
    /// Without `_meta`.
    pub(crate) params: &'a JsonObject,
    pub(crate) meta: JsonObject,
    /// The tool's parameters that are repeated in headers.
    pub(crate) marked: &'a [Marked],
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(flatten)]
    members: &'a JsonObject,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta<'a>>,
}

#[derive(Serialize)]
struct Meta<'a> {
    #[serde(flatten)]
    description: Option<Description<'a>>,
    #[serde(flatten)]
    members: JsonObject,
    #[serde(rename = "progressToken", skip_serializing_if = "Option::is_none")]
    progress_token: Option<i64>,
}

impl Link {
    pub(crate) async fn request(
        &self,
        request: Request<'_>,
        caller: &Arc<Caller>,
    ) -> Result<Value, Error> {
        let (mut open, mut reply) = self.register(request.method, caller)?;
        let message = self.encode(open.id, request, caller);
        let exchange = async {
            match self.send(message).await {
                Ok(Some(frames)) => self.read_own_stream(open.id, frames).await,
                Ok(None) => std::future::pending().await,
                Err(error) => {
                    open.may_be_running = error.outcome() == Outcome::Unknown;
                    // A pipe that could not be written to stays broken.
                    if self.connection.is_duplex() && error.kind() == ErrorKind::Connection {
                        self.retired.cancel();
                    }
                    error
                }
            }
        };
        let failure = tokio::select! {
            biased;
            reply = &mut reply => return reply.unwrap_or_else(|_| Err(Error::closed())),
            failure = exchange => failure,
        };
        reply.try_recv().unwrap_or(Err(failure))
    }

    fn register(
        &self,
        method: &str,
        caller: &Arc<Caller>,
    ) -> Result<(OpenRequest<'_>, oneshot::Receiver<Result<Value, Error>>), Error> {
        let mut state = self.state.lock();
        if let Some(error) = &state.ended {
            return Err(error.clone().with_outcome(Outcome::NeverSent));
        }
        state.last_id += 1;
        let (id, (sender, receiver)) = (state.last_id, oneshot::channel());
        let ended = CancellationToken::new();
        let is_setup = self.revision.get().is_none();
        let can_ask = matches!(method, method::PROMPTS_GET | method::RESOURCES_READ)
            || !is_setup && !resend::is_repeatable(method);
        let waiting = Waiting {
            caller: caller.clone(),
            reply: sender,
            can_ask,
            has_begun: false,
            asked: 0,
            ended: ended.clone(),
            subscribed: None,
        };
        state.waiting.insert(id, waiting);
        // An older server takes nothing but the handshake at first, so that is never cancelled.
        Ok((OpenRequest { link: self, id, may_be_running: !is_setup, ended }, receiver))
    }

    fn encode(&self, id: i64, request: Request<'_>, caller: &Caller) -> Outgoing {
        let Request { revision, method, params, mut meta, marked } = request;
        // On a duplex connection, only the token tells whose progress it is.
        let needs_token = match meta.contains_key(meta_key::PROGRESS_TOKEN) {
            true => self.connection.is_duplex() && meta.remove(meta_key::PROGRESS_TOKEN).is_some(),
            false => method == method::TOOLS_CALL || caller.on_progress.is_some(),
        };
        let (mut headers, mut description) = (Vec::new(), None);
        if !revision.has_handshake() {
            description =
                Some(self.shared.settings.describe(&mut meta, &caller.handlers, revision));
            if !self.connection.is_duplex() {
                headers = routing::headers(method, params, marked);
            }
        }
        let has_meta = description.is_some() || needs_token || !meta.is_empty();
        let progress_token = needs_token.then_some(id);
        let meta = has_meta.then_some(Meta { description, members: meta, progress_token });
        let request = mcp_protocol::Request::new(id, method, Params { members: params, meta });
        Outgoing::new(&request, Some(revision).filter(|_| method != method::INITIALIZE))
            .of_request(headers)
    }

    /// Reads until the request has its reply. The error is for the case that it has none.
    async fn read_own_stream(&self, id: i64, mut frames: Frames) -> Error {
        let mut skipped = None;
        while self.state.lock().waiting.contains_key(&id) {
            match frames.next().await {
                Some(Ok(frame)) => skipped = self.receive(&frame, Some(id)).or(skipped),
                Some(Err(error)) => return error.with_outcome(Outcome::Unknown),
                None => break,
            }
            tokio::task::coop::consume_budget().await;
        }
        skipped.unwrap_or_else(|| {
            Error::unknown(ErrorKind::Connection, "the server ended its response with no reply")
        })
    }
}

struct OpenRequest<'a> {
    link: &'a Link,
    id: i64,
    may_be_running: bool,
    ended: CancellationToken,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let (link, id) = (self.link, self.id);
        self.ended.cancel();
        let mut state = link.state.lock();
        let Some(waiting) = state.waiting.remove(&id).filter(|_| self.may_be_running) else {
            return;
        };
        let is_duplex = link.connection.is_duplex();
        if link.is_older() && waiting.can_ask && state.abandoned.len() < MAX_ABANDONED {
            state.abandoned.insert(id);
        }
        drop(state);
        // Otherwise, closing the request's own stream has cancelled it.
        if link.is_older() || is_duplex {
            let notice = Notification::new(method::CANCELLED, CancelledNotificationParams::new(id));
            let sender = link.clone();
            link.shared.cancel_later(async move { sender.tell(&notice).await });
        }
    }
}
