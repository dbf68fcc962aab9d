//! Reports each request once, when its transport gets the reply, or when it ends without one.

use std::{
    borrow::Cow,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use mcp_protocol::{frame::string, method};

use super::message::RawRequest;
use crate::{
    base::{TransportContext, panic_error, runtime::Instant},
    core::{AuditEvent, AuditedRequest, Call, Server},
    wire::{Outgoing, shorten_for_span},
};

/// A request that has yet to be reported. Dropping it reports that it got no reply. It is empty if
/// neither an audit nor metrics want to know.
#[derive(Default)]
pub(super) struct Report(Option<Box<Pending>>);

struct Pending {
    server: Server,
    transport: TransportContext,
    request: AuditedRequest,
    began: Instant,
    is_refusal: bool,
    limit: Option<&'static str>,
}

impl Report {
    pub(super) fn begin(server: &Server, transport: &TransportContext) -> Self {
        let is_wanted = cfg!(feature = "otel") || !server.telemetry().audits.is_empty();
        Self(is_wanted.then(|| {
            let (server, transport) = (server.clone(), transport.clone());
            Box::new(Pending {
                server,
                transport,
                request: Default::default(),
                began: Instant::now(),
                is_refusal: false,
                limit: None,
            })
        }))
    }

    /// Notes what the request asks for. `inner_name` gives the tool that a call of a name runs.
    pub(super) fn describe<'a>(
        &mut self,
        request: &RawRequest<'a>,
        inner_name: impl FnOnce(Cow<'a, str>) -> Cow<'a, str>,
    ) {
        let pending = self.0.as_mut().filter(|it| !it.server.telemetry().audits.is_empty());
        let Some(pending) = pending else { return };
        let params = &request.params;
        let name = match &*request.method {
            method::TOOLS_CALL => params.name.and_then(string).map(inner_name),
            method::PROMPTS_GET => params.name.and_then(string),
            method::TASKS_GET | method::TASKS_UPDATE | method::TASKS_CANCEL => {
                params.task_id.and_then(string)
            }
            _ => params.uri.or(params.name).and_then(string),
        };
        let cut = |text: &str| shorten_for_span(text).to_owned();
        pending.request = AuditedRequest {
            id: Some(cut(&request.id.to_string())),
            method: Some(cut(&request.method)),
            name: name.as_deref().map(cut),
            is_repeat: false,
        };
    }

    pub(super) fn note_call(&mut self, call: &Call) {
        if let Some(pending) = &mut self.0 {
            pending.request.is_repeat = call.is_repeat();
        }
    }

    /// For a message that turns out to be no request.
    pub(super) fn discard(mut self) {
        self.0 = None;
    }

    pub(super) fn end(mut self, reply: Option<&Outgoing>) {
        reply.inspect(|reply| self.note(reply));
        self.send(reply.map(Outgoing::as_bytes));
    }

    /// Keeps what the reply's text does not show, for a later [`send`](Self::send).
    pub(super) fn note(&mut self, reply: &Outgoing) {
        if let Some(pending) = &mut self.0 {
            (pending.is_refusal, pending.limit) = (reply.refusal().is_some(), reply.limit());
        }
    }

    pub(super) fn send(&mut self, reply: Option<&[u8]>) {
        let Some(pending) = self.0.take() else { return };
        pending.server.report(&AuditEvent {
            transport: &pending.transport,
            request: &pending.request,
            duration: pending.began.elapsed(),
            reply,
            is_refusal: pending.is_refusal,
            limit: pending.limit,
        });
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.send(None);
    }
}

impl Server {
    /// Tells the [audit](crate::ServerBuilder::audit) and the metrics of a request that a transport
    /// has refused by itself, as for a bad token. `reply` is what it sent, and `limit` names the
    /// field of [`Limits`](crate::Limits) that the request was past, if any.
    pub fn report_refusal(
        &self,
        transport: &TransportContext,
        reply: &[u8],
        limit: Option<&'static str>,
        duration: Duration,
    ) {
        let (request, reply) = (&AuditedRequest::default(), Some(reply));
        self.report(&AuditEvent { transport, request, duration, reply, is_refusal: true, limit });
    }

    fn report(&self, event: &AuditEvent<'_>) {
        #[cfg(feature = "otel")]
        if let Some(limit) = event.limit {
            self.telemetry().refusals.count(limit);
        }
        for listener in &self.telemetry().audits {
            // The panic is logged, and the client still gets its reply.
            _ = catch_unwind(AssertUnwindSafe(|| listener(event))).map_err(|it| panic_error(&*it));
        }
    }
}
