//! A request while it is dispatched. It borrows its frame; what outlives that is a [`Call`].

use std::{borrow::Cow, sync::Arc};

use arc_swap::Guard;
use bytes::Bytes;
use mcp_protocol::{JsonObject, ProgressToken, Revision, frame::string};
use serde::{Deserialize, de::DeserializeOwned};

use super::{inbound::Inbound, message::RawRequest, peer::Peer};
use crate::{
    base::{ToolError, excerpt, invalid_params},
    core::{Call, CallSetup, Caller, Server, Snapshot},
    wire::Encoder,
};

pub(super) struct Request<'a> {
    pub(super) server: &'a Server,
    pub(super) inbound: &'a Inbound<'a>,
    frame: &'a Bytes,
    pub(super) raw: &'a RawRequest<'a>,
    pub(super) revision: Revision,
    /// The definitions that the request is checked against, and then runs on.
    pub(super) snapshot: Guard<Arc<Snapshot>>,
    /// Set for an older client that has made a handshake.
    pub(super) peer: Option<Peer>,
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
        Self { server, inbound, frame, raw, revision, snapshot: server.snapshot(), peer }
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

    /// Turns a slice of the frame into `Bytes` that outlive this request, without a copy.
    pub(super) fn keep(&self, json: Option<&str>) -> Option<Bytes> {
        json.map(|json| self.frame.slice_ref(json.as_bytes()))
    }

    /// What the server's rules of access make of whoever sent it.
    pub(super) fn caller(&self) -> Caller<'a> {
        Caller::new(self.server, &self.snapshot, &self.inbound.transport, || {
            Call::new(self.server, self.raw.id.clone(), self.revision, self.call_setup())
        })
    }

    /// The call that does the request's work.
    pub(super) fn call(&self) -> Result<Arc<Call>, ToolError> {
        let (meta, mut setup) = (&self.raw.params.meta, self.call_setup());
        setup.log_level = meta.log_level.map(serde_json::from_str).transpose().map_err(|_| {
            ToolError::invalid_params("The log level in `_meta` is not one of the protocol's eight")
        })?;
        setup.progress_token = meta.progress_token.and_then(ProgressToken::from_json);
        Ok(Call::new(self.server, self.raw.id.clone(), self.revision, setup))
    }

    fn call_setup(&self) -> CallSetup {
        let meta = self.keep(self.raw.params.meta.text).unwrap_or_default();
        CallSetup { meta, ..self.inbound.call_setup(self.revision) }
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
