//! A request while it is dispatched. It borrows its frame; what outlives that is a [`Call`].

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use mcp_protocol::{JsonObject, ProgressToken, Revision, frame::string, method};
use serde::{Deserialize, de::DeserializeOwned};

use super::{inbound::Inbound, message::RawRequest, peer::Peer};
use crate::{
    base::{CallerId, Target, ToolError, excerpt, invalid_params},
    core::{Call, CallSetup, Caller, Server, Snapshot},
    wire::Encoder,
};

/// The mean length that the URIs of a subscription may have, if it has as many as it may.
const MEAN_URI_BYTES: usize = 256;
/// The most that is copied out of a frame so that the frame can be freed. No transport counts the
/// copy.
const COPIED_BYTES: usize = 16 * 1024;

pub(super) struct Request<'a> {
    pub(super) server: &'a Server,
    pub(super) inbound: &'a Inbound<'a>,
    pub(super) frame: &'a Bytes,
    pub(super) raw: &'a RawRequest<'a>,
    pub(super) revision: Revision,
    /// The definitions that the request is checked against, and then runs on.
    pub(super) snapshot: Arc<Snapshot>,
    /// Set for an older client that has made a handshake.
    pub(super) peer: Option<Peer>,
    /// Set if its call was made early, to ask the sources of the caller's definitions.
    call: Option<Arc<Call>>,
}

impl<'a> Request<'a> {
    pub(super) fn new(
        server: &'a Server,
        frame: &'a Bytes,
        raw: &'a RawRequest<'a>,
        inbound: &'a Inbound<'a>,
        revision: Revision,
    ) -> Self {
        let peer = if revision.has_handshake() { inbound.peer(server) } else { None };
        Self {
            server,
            inbound,
            frame,
            raw,
            revision,
            snapshot: server.snapshot(),
            peer,
            call: None,
        }
    }

    /// The same request, with the definitions that its sources gave to `call`.
    pub(super) fn continued(&self, call: Arc<Call>, snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, peer: self.peer.clone(), call: Some(call), ..*self }
    }

    pub(super) fn encoder(&self) -> Encoder<'_> {
        Encoder { format: self.server.reply_format(), id: &self.raw.id, revision: self.revision }
    }

    /// Decodes all of `params`, for a method that is not on the hot path.
    pub(super) fn params<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        #[derive(Deserialize)]
        struct Message<T> {
            params: T,
        }
        let input = &mut serde_json::Deserializer::from_str(self.raw.text);
        let message: Message<T> =
            serde_path_to_error::deserialize(input).map_err(invalid_params)?;
        Ok(message.params)
    }

    /// Refuses URIs that are too long to be matched against every template, or to be kept.
    pub(super) fn check_uris(&self, uris: &[impl AsRef<str>]) -> Result<(), ToolError> {
        let (limits, lengths) = (self.server.limits(), uris.iter().map(|uri| uri.as_ref().len()));
        let each = limits.uri_bytes;
        let total = limits.watched_resources.saturating_mul(MEAN_URI_BYTES).max(each);
        let message = if lengths.clone().any(|length| length > each) {
            format!("The URI is past the limit of {each} bytes")
        } else if lengths.sum::<usize>() > total {
            format!("The URIs together are past the limit of {total} bytes")
        } else {
            return Ok(());
        };
        Err(ToolError::invalid_params(message))
    }

    /// Turns a slice of the frame into `Bytes` that outlive this request. Unless they are
    /// [copied](Self::copied_bytes), they keep the whole frame, and its transport goes on counting it.
    pub(super) fn keep(&self, json: Option<&str>) -> Option<Bytes> {
        json.map(|json| match self.copied_bytes() {
            Some(_) => Bytes::copy_from_slice(json.as_bytes()),
            None => self.frame.slice_ref(json.as_bytes()),
        })
    }

    /// What the request's work holds, if that is a small part of a large frame and is therefore
    /// copied. This is for the two methods whose work has no time limit: tasks and subscriptions.
    fn copied_bytes(&self) -> Option<usize> {
        let RawRequest { id, method, params, .. } = self.raw;
        let may_last = matches!(&**method, method::TOOLS_CALL | method::SUBSCRIPTIONS_LISTEN);
        if self.frame.len() <= 2 * COPIED_BYTES || !may_last {
            return None;
        }
        let held = [
            params.meta.text,
            params.arguments,
            params.request_state,
            params.input_responses,
            params.notifications,
        ];
        let bytes = id.to_string().len() + held.into_iter().flatten().map(str::len).sum::<usize>();
        (bytes <= COPIED_BYTES).then_some(bytes)
    }

    /// What the server's rules of access make of whoever sent it.
    pub(super) fn caller(&self) -> Caller<'a> {
        Caller::new(self.server, &self.snapshot, &self.inbound.transport, || {
            Call::new(self.server, self.raw.id.clone(), self.revision, self.call_setup())
        })
    }

    /// The call that does the request's work.
    pub(super) fn call(&self) -> Result<Arc<Call>, ToolError> {
        self.call.clone().map_or_else(|| self.new_call(self.call_setup()), Ok)
    }

    /// For work that holds all of the frame, which its connection must then go on counting.
    pub(super) fn call_that_keeps_frame(&self) -> Result<Arc<Call>, ToolError> {
        self.new_call(CallSetup { copied_bytes: None, ..self.call_setup() })
    }

    fn new_call(&self, mut setup: CallSetup) -> Result<Arc<Call>, ToolError> {
        let meta = &self.raw.params.meta;
        setup.log_level = meta.log_level.map(serde_json::from_str).transpose().map_err(|_| {
            ToolError::invalid_params("The log level in `_meta` is not one of the protocol's eight")
        })?;
        setup.progress_token = meta.progress_token.and_then(ProgressToken::from_json);
        let texts = [meta.text, self.raw.params.input_responses]
            .map(|it| it.unwrap_or_default().as_bytes());
        let caller = || CallerId::of(self.inbound.transport.get());
        setup.parsed = self.server.capacity().parsed.take(caller, &texts, Target::Tree)?;
        Ok(Call::new(self.server, self.raw.id.clone(), self.revision, setup))
    }

    fn call_setup(&self) -> CallSetup {
        let meta = self.keep(self.raw.params.meta.text).unwrap_or_default();
        CallSetup {
            meta,
            copied_bytes: self.copied_bytes(),
            ..self.inbound.call_setup(self.revision)
        }
    }
}

/// A string parameter that the method requires.
pub(super) fn required<'a>(name: &str, json: Option<&'a str>) -> Result<Cow<'a, str>, ToolError> {
    json.and_then(string)
        .ok_or_else(|| ToolError::invalid_params(format_args!("`params.{name}` must be a string")))
}

/// Decodes the JSON text of `inputResponses`, which may be absent.
pub(super) fn input_responses(json: Option<&[u8]>) -> Result<JsonObject, ToolError> {
    serde_json::from_slice(json.unwrap_or(b"{}"))
        .map_err(|_| ToolError::invalid_params("`inputResponses` must be an object"))
}

/// The error for a definition that does not exist, or is hidden from the caller.
pub(super) fn unknown(kind: &str, name: &str) -> ToolError {
    ToolError::invalid_params(format_args!("Unknown {kind}: {}", excerpt(name)))
}
