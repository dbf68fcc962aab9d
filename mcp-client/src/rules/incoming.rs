//! Turns a frame from the server into messages, within the limits.

use std::borrow::Cow;

use mcp_protocol::{
    ErrorCode, ErrorObject, RequestId,
    frame::{Frame, MAX_DEPTH, Message, ReadError, Salvaged, has_at_most_values, has_reserved_key},
};
use serde_json::{Value, json};

use crate::{Error, ErrorKind, Limits, error::excerpt, transport::Received};

const MAX_BATCH: usize = 1000;

#[derive(Debug)]
pub(crate) enum Incoming {
    /// A reply, or what is wrong with one that cannot be read.
    Reply(Option<RequestId>, Result<Value, Error>),
    Request {
        id: RequestId,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// Anything else, such as a banner.
    Unreadable(Error),
}

pub(crate) fn read(received: &Received, limits: &Limits) -> Vec<Incoming> {
    let bytes = match received {
        Received::Frame(bytes) if bytes.len() <= limits.message_bytes => bytes,
        Received::Frame(bytes) => return vec![salvage(bytes, bytes, too_large(limits))],
        Received::Oversized { start, end } => return vec![salvage(start, end, too_large(limits))],
    };
    let trimmed = Frame::trim(bytes);
    if trimmed.is_empty() {
        return Vec::new();
    }
    // The lossy conversion alone would do, but takes ten times as long over valid text.
    let text = simdutf8::basic::from_utf8(trimmed)
        .map_or_else(|_| String::from_utf8_lossy(trimmed), Cow::Borrowed);
    let frame = check_values(&text, limits.message_values).and_then(|()| {
        Frame::read(text.as_bytes(), MAX_DEPTH, MAX_BATCH).map_err(|it| unreadable(&it, &text))
    });
    match frame {
        Ok(Frame::Single(message)) => vec![read_message(message)],
        Ok(Frame::Batch(messages)) => messages.into_iter().map(read_message).collect(),
        Err(error) => vec![salvage(bytes, bytes, error)],
    }
}

/// Parses any JSON text from a server.
pub(crate) fn parse(text: &str, max_values: usize) -> Result<Value, Error> {
    check_values(text, max_values)?;
    parse_checked(text)
}

pub(crate) fn too_large(limits: &Limits) -> Error {
    let limit = limits.message_bytes;
    Error::unknown(ErrorKind::Limit, format_args!("a message is past the limit of {limit} bytes"))
}

/// Reads the `error` of a reply, whatever its shape.
pub(crate) fn error_object(error: Value) -> ErrorObject {
    let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok());
    let message = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
    let mut object = ErrorObject::new(code.map_or(ErrorCode::INTERNAL_ERROR, ErrorCode), message);
    object.data = error.get("data").cloned();
    object
}

fn check_values(text: &str, limit: usize) -> Result<(), Error> {
    if !has_at_most_values(text, limit) {
        let message = format!("a message is past the limit of {limit} JSON values");
        return Err(Error::unknown(ErrorKind::Limit, message));
    }
    if has_reserved_key(text) {
        return Err(Error::unknown(ErrorKind::Protocol, "a message has a reserved field name"));
    }
    Ok(())
}

fn parse_checked(text: &str) -> Result<Value, Error> {
    serde_json::from_str(text).map_err(|it| unreadable(&ReadError::NotJson(it.to_string()), text))
}

fn read_message(text: &str) -> Incoming {
    let params = |params: Option<&str>| -> Result<Value, Error> {
        Ok(params.map(parse_checked).transpose()?.filter(Value::is_object).unwrap_or(json!({})))
    };
    let message = Message::read(text, MAX_DEPTH, |_, _| {}).map_err(|it| unreadable(&it, text));
    let incoming = message.and_then(|message| match message {
        Message::Response { id, outcome: Ok(result) } => {
            Ok(Incoming::Reply(id, parse_checked(result)))
        }
        Message::Response { id, outcome: Err(error) } => {
            let error = Error::from_server(None, Some(error_object(parse_checked(error)?)));
            Ok(Incoming::Reply(id, Err(error)))
        }
        Message::Request { id, method, params: json } => {
            Ok(Incoming::Request { id, method: method.into(), params: params(json)? })
        }
        Message::Notification { method, params: json } => {
            Ok(Incoming::Notification { method: method.into(), params: params(json)? })
        }
    });
    incoming.unwrap_or_else(|error| salvage(text.as_bytes(), text.as_bytes(), error))
}

/// A reply that cannot be read fails its own request, if its id can be found.
fn salvage(start: &[u8], end: &[u8], error: Error) -> Incoming {
    match Salvaged::from_ends(start, end) {
        Salvaged::Response(id @ Some(_)) => Incoming::Reply(id, Err(error)),
        _ => Incoming::Unreadable(error),
    }
}

fn unreadable(cause: &ReadError, text: &str) -> Error {
    if *cause == ReadError::TooDeep {
        let message = format!("a message nests past the limit of {MAX_DEPTH} levels");
        return Error::unknown(ErrorKind::Limit, message);
    }
    let message = format!("`{text:.200}` is no message ({})", excerpt(&cause.to_string()));
    Error::unknown(ErrorKind::Protocol, message)
}
