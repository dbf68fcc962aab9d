//! Streamable HTTP: each message is a POST. An older server may also have a session, a stream of its
//! own, and streams that can be resumed.

use std::{future::ready, sync::Arc, time::Duration};

use futures_util::stream;
use mcp_protocol::{Revision, header};
use parking_lot::Mutex;
use reqwest::{
    Method, RequestBuilder, Response,
    header::{ACCEPT, CONTENT_TYPE, HeaderValue},
};
use tokio::time::{sleep, timeout};

use super::{
    events::Events,
    network,
    sender::{EVENTS, JSON, JSON_OR_EVENTS, Sender, is_event_stream},
};
use crate::{
    Error, ErrorKind, Limits, Outcome,
    error::says_that_it_ran,
    random,
    rules::{incoming::too_large, resend},
    transport::{BoxFuture, Connection, Frames, Outgoing, Received, Transport},
};

const SESSION_ID: &str = "mcp-session-id";
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Streamable(pub(super) Result<Arc<Sender>, Error>);

impl Transport for Streamable {
    fn connect<'a>(
        &'a self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Connection>, Error>> {
        let open = |sender| Open { sender, limits: limits.clone(), older: Arc::default() };
        Box::pin(ready(self.0.clone().map(|sender| Box::new(open(sender)) as Box<dyn Connection>)))
    }

    fn authorize<'a>(&'a self, refusal: &'a Error) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move { self.0.clone()?.authorize(refusal).await })
    }

    fn settle(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Ok(sender) = &self.0 {
                sender.settle().await;
            }
        })
    }

    fn credentials_version(&self) -> u64 {
        self.0.as_ref().map_or(0, |sender| sender.credentials_version())
    }

    fn secrets(&self) -> Vec<String> {
        self.0.as_ref().map(|sender| sender.secrets()).unwrap_or_default()
    }
}

#[derive(Clone)]
struct Open {
    sender: Arc<Sender>,
    limits: Limits,
    older: Arc<Mutex<OlderSession>>,
}

#[derive(Clone, Default)]
struct OlderSession {
    id: Option<HeaderValue>,
    revision: Option<Revision>,
}

impl Connection for Open {
    fn is_duplex(&self) -> bool {
        false
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        Box::pin(async move {
            let is_older = message.revision.is_none_or(Revision::has_handshake);
            let request = self.request(Method::POST, message.revision);
            let request = request.header(ACCEPT, JSON_OR_EVENTS).header(CONTENT_TYPE, JSON);
            let request =
                message.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
            let response = self.exchange(request.body(message.bytes), is_older).await?;
            match message.revision {
                None => self.older.lock().id = response.headers().get(SESSION_ID).cloned(),
                Some(revision) if is_older => self.older.lock().revision = Some(revision),
                Some(_) => {}
            }
            if !message.is_request {
                return Ok(None);
            }
            if is_event_stream(&response) {
                return Ok(Some(self.frames(response, is_older)));
            }
            let limits = self.limits.clone();
            let body = async move {
                let body = network::read_body(response, limits.message_bytes).await?;
                Ok(Received::Frame(body.ok_or_else(|| too_large(&limits))?.into()))
            };
            Ok(Some(Box::pin(stream::once(body)) as Frames))
        })
    }

    fn listen(&self) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        Box::pin(async {
            match self.get(None).await {
                Ok(response) => Ok(is_event_stream(&response).then(|| self.frames(response, true))),
                Err(error) if error.status() == Some(405) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let OlderSession { id, revision } = self.older.lock().clone();
        let request = id.map(|_| self.request(Method::DELETE, revision));
        Box::pin(async {
            if let Some(request) = request {
                _ = timeout(self.limits.exit_time, self.sender.send(request)).await;
            }
        })
    }
}

impl Open {
    fn request(&self, method: Method, revision: Option<Revision>) -> RequestBuilder {
        let is_handshake = revision.is_none() && method == Method::POST;
        let in_session = !is_handshake && revision.is_none_or(Revision::has_handshake);
        let mut request = self.sender.request(method, &self.sender.url);
        if let Some(revision) = revision {
            request = request.header(header::PROTOCOL_VERSION, revision.as_str());
        }
        match self.older.lock().id.clone().filter(|_| in_session) {
            Some(id) => request.header(SESSION_ID, id),
            None => request,
        }
    }

    async fn exchange(&self, request: RequestBuilder, is_older: bool) -> Result<Response, Error> {
        let has_session = is_older && self.older.lock().id.is_some();
        self.sender.send(request).await.map_err(|error| {
            match has_session && says_session_is_unknown(&error) {
                true => error.with_kind(ErrorKind::SessionExpired).with_outcome(Outcome::Refused),
                false => error,
            }
        })
    }

    async fn get(&self, last_event_id: Option<&str>) -> Result<Response, Error> {
        let revision = self.older.lock().revision;
        let request = self.request(Method::GET, revision).header(ACCEPT, EVENTS);
        self.exchange(
            last_event_id.into_iter().fold(request, |it, id| it.header("last-event-id", id)),
            true,
        )
        .await
    }

    fn frames(&self, response: Response, can_resume: bool) -> Frames {
        let state = (Events::new(response, &self.limits), can_resume.then(|| self.clone()));
        Box::pin(stream::try_unfold(state, async |(mut events, resumer)| {
            let frame = match &resumer {
                Some(open) => open.next_frame(&mut events).await?,
                None => events.next_frame().await?,
            };
            Ok(frame.map(|frame| (frame, (events, resumer))))
        }))
    }

    /// Resumes the stream whenever it ends, if it has event ids. Its reader drops it at the reply.
    async fn next_frame(&self, events: &mut Events) -> Result<Option<Received>, Error> {
        let (mut fruitless, mut resumed_from) = (0, None);
        loop {
            let ended = match events.next_frame().await {
                Ok(None) => Ok(None),
                Err(error) if error.kind() == ErrorKind::Connection => Err(error),
                other => return other,
            };
            let Some(id) = events.last_id() else { return ended };
            // A server that names a wait has its client poll, and an empty poll is then no failure.
            if resumed_from.replace(id.clone()).as_ref() != Some(&id)
                || ended.is_ok() && events.retry.is_some()
            {
                fruitless = 0;
            }
            let response = loop {
                if fruitless >= self.limits.resends {
                    return ended;
                }
                let wait = resend::back_off(fruitless, random::fraction());
                sleep(events.retry.unwrap_or_default().clamp(wait, LONGEST_RETRY)).await;
                fruitless += 1;
                match self.get(Some(&id)).await {
                    Ok(response) if is_event_stream(&response) => break response,
                    Err(error) if resend::may_pass(&error) => {}
                    _ => return ended,
                }
            };
            events.continue_with(response);
        }
    }
}

/// The specification says 404, but many servers answer 400. Some also give those statuses to a tool's
/// own error, so a reply counts only if it has one of the usual phrases.
fn says_session_is_unknown(error: &Error) -> bool {
    const PHRASES: [&str; 11] = [
        "expired session",
        "invalid session",
        "mcp-session-id",
        "no valid session",
        "server not initialized",
        "session expired",
        "session has been terminated",
        "session has expired",
        "session id",
        "session not found",
        "unknown session",
    ];
    let text = error.message().to_ascii_lowercase();
    let says_so = PHRASES.iter().any(|phrase| text.contains(phrase));
    match error.status() {
        _ if error.server_error().is_some_and(says_that_it_ran) => false,
        Some(404) => says_so || !error.is_reply(),
        Some(400) => says_so,
        _ => false,
    }
}
