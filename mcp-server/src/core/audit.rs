//! What an audit log is told of each finished request.

use std::{fmt, time::Duration};

use mcp_protocol::{ErrorCode, ErrorObject, ResultType, keel_key};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::base::{Principal, TransportContext, unknown};

pub(crate) type AuditListener = dyn Fn(&AuditEvent<'_>) + Send + Sync;

/// One finished request, for [`ServerBuilder::audit`](crate::ServerBuilder::audit).
///
/// It serializes to one flat object, without arguments or result. The texts that the client chose
/// are cut at 1 KiB, and can hold line breaks, so write them as JSON.
pub struct AuditEvent<'a> {
    pub(crate) transport: &'a TransportContext,
    pub(crate) request: &'a AuditedRequest,
    pub(crate) duration: Duration,
    pub(crate) reply: Option<&'a [u8]>,
    pub(crate) is_refusal: bool,
    pub(crate) limit: Option<&'static str>,
}

/// What a request asked for. It is empty for one that could not be read.
#[derive(Default)]
pub(crate) struct AuditedRequest {
    pub(crate) id: Option<String>,
    pub(crate) method: Option<String>,
    pub(crate) name: Option<String>,
    /// It was a copy of an earlier request, and got what that left in the store.
    pub(crate) is_repeat: bool,
}

/// What the client got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditOutcome {
    /// A result.
    Success,
    /// A result with `isError`.
    ToolError,
    /// A failure which says that an effect may or may not have happened.
    Unknown,
    /// Questions, which end this round of the call.
    InputRequired,
    /// A task to poll.
    Task,
    /// A [refusal](crate::Refusal), of the server or of its transport.
    Refused,
    /// Any other JSON-RPC error, as for a panic, or a tool that is unknown or hidden.
    Error,
    /// Nothing, since it cancelled the request or hung up. The handler may have run.
    NoReply,
}

/// What is read back from a reply.
#[derive(Default, Deserialize)]
struct Reply {
    #[serde(default)]
    result: ResultHead,
    error: Option<ErrorObject>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResultHead {
    result_type: Value,
    is_error: Value,
    #[serde(rename = "_meta")]
    meta: Value,
}

impl AuditEvent<'_> {
    /// Who sent it. `None` if nobody was authenticated.
    pub fn caller(&self) -> Option<&Principal> {
        self.transport.get()
    }

    /// What the transport attached.
    pub fn transport(&self) -> &TransportContext {
        self.transport
    }

    /// Its JSON-RPC id. Like the method, it is `None` if the request was refused before it was read.
    pub fn request_id(&self) -> Option<&str> {
        self.request.id.as_deref()
    }

    /// Its method, which may be one that does not exist.
    pub fn method(&self) -> Option<&str> {
        self.request.method.as_deref()
    }

    /// The tool, prompt, URI or task id that it named, whether or not that exists.
    pub fn name(&self) -> Option<&str> {
        self.request.name.as_deref()
    }

    /// From its arrival until its transport had the reply.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The JSON text of the reply, as the transport got it.
    pub fn reply(&self) -> Option<&[u8]> {
        self.reply
    }

    /// The limit that it or its result was past: a field of [`Limits`](crate::Limits), `quota`,
    /// `rate_limit` or `shared_rate_limit`.
    pub fn limit(&self) -> Option<&'static str> {
        self.limit
    }

    /// Whether it was a resend that got the stored result or the task of an earlier request, so that
    /// no effect ran for it.
    pub fn is_repeat(&self) -> bool {
        self.request.is_repeat
    }

    /// What kind of reply it got. This reads the reply.
    pub fn outcome(&self) -> AuditOutcome {
        self.read_reply().0
    }

    fn read_reply(&self) -> (AuditOutcome, Option<ErrorCode>) {
        let Some(json) = self.reply else { return (AuditOutcome::NoReply, None) };
        let Reply { result, error } = serde_json::from_slice(json).unwrap_or_default();
        let data = error.as_ref().and_then(|error| error.data.as_ref());
        let outcome = if self.is_refusal {
            AuditOutcome::Refused
        } else if data.unwrap_or(&result.meta)[keel_key::OUTCOME] == unknown::UNKNOWN {
            AuditOutcome::Unknown
        } else if error.is_some() {
            AuditOutcome::Error
        } else if result.is_error == true {
            AuditOutcome::ToolError
        } else if result.result_type == ResultType::INPUT_REQUIRED.as_str() {
            AuditOutcome::InputRequired
        } else if result.result_type == ResultType::TASK.as_str() {
            AuditOutcome::Task
        } else {
            AuditOutcome::Success
        };
        (outcome, error.map(|error| error.code))
    }
}

/// Has the members that are known, of `issuer`, `subject`, `client`, `id`, `method`, `name`, `ms`,
/// `outcome`, `repeat`, `code`, `limit` and `bytes`.
impl Serialize for AuditEvent<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (caller, (outcome, code)) = (self.caller(), self.read_reply());
        let members = [
            ("issuer", json!(caller.and_then(Principal::issuer))),
            ("subject", json!(caller.map(Principal::subject))),
            ("client", json!(caller.and_then(Principal::client))),
            ("id", json!(self.request_id())),
            ("method", json!(self.method())),
            ("name", json!(self.name())),
            ("ms", json!(self.duration.as_micros() as f64 / 1000.0)),
            ("outcome", json!(outcome)),
            ("repeat", json!(self.is_repeat().then_some(true))),
            ("code", json!(code)),
            ("limit", json!(self.limit)),
            ("bytes", json!(self.reply.map(<[u8]>::len))),
        ];
        serializer.collect_map(members.into_iter().filter(|(_, value)| !value.is_null()))
    }
}

impl fmt::Debug for AuditEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AuditEvent {}", json!(self))
    }
}
