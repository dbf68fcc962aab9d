//! Decodes what a server sent, and keeps as much of it as can be used.

use mcp_protocol::{
    CallToolResult, Completion, ContentBlock, GetPromptResult, PromptMessage, ReadResourceResult,
    ResultType, StructuredForm,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::incoming;
use crate::{Error, ErrorKind, error::excerpt};

/// Decodes an object, without any optional members that are malformed.
pub(crate) fn tolerantly<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    // Tracking the path costs as much as decoding, so that is done only after a failure.
    if let Ok(decoded) = T::deserialize(value) {
        return Ok(decoded);
    }
    let (mut repaired, mut first_fault) = (None, None);
    loop {
        let fault = match serde_path_to_error::deserialize(repaired.as_ref().unwrap_or(value)) {
            Ok(decoded) => return Ok(decoded),
            Err(fault) => fault,
        };
        let first_fault = first_fault.get_or_insert_with(|| excerpt(&fault.to_string()));
        let removed =
            match (fault.path().iter().next(), repaired.get_or_insert_with(|| value.clone())) {
                (Some(Segment::Map { key }), Value::Object(members)) => members.remove(key),
                _ => None,
            };
        if removed.is_none() {
            return Err(first_fault.clone());
        }
    }
}

pub(crate) fn tool_result(mut result: Value) -> Result<CallToolResult, Error> {
    check_is_complete(&result)?;
    let blocks = take_list(&mut result, "content")?;
    // Dropping a malformed `isError` would turn a failure into a success.
    if !matches!(result["isError"], Value::Null | Value::Bool(_)) {
        result["isError"] = true.into();
    }
    // These two can be any object and any value, so they are moved instead of copied.
    let mut take = |member| result.get_mut(member).map(Value::take);
    let (meta, structured) = (take("_meta"), take("structuredContent"));
    let mut decoded: CallToolResult = tolerantly(&result).map_err(malformed)?;
    decoded.structured_content = structured;
    if let Some(Value::Object(meta)) = meta {
        decoded.meta = Some(meta);
    }
    decoded.content =
        blocks.into_iter().filter_map(|it| kept("content block", block(it))).collect();
    Ok(decoded)
}

pub(crate) fn prompt_result(mut result: Value) -> Result<GetPromptResult, Error> {
    check_is_complete(&result)?;
    let message = |mut message: Value| {
        let role =
            mcp_protocol::Role::deserialize(&message["role"]).map_err(|it| it.to_string())?;
        Ok(PromptMessage::new(role, block(message["content"].take())?))
    };
    let messages = take_list(&mut result, "messages")?.into_iter().map(message);
    let mut decoded: GetPromptResult = tolerantly(&result).map_err(malformed)?;
    decoded.messages = messages.filter_map(|it| kept("message", it)).collect();
    Ok(decoded)
}

pub(crate) fn resource_result(mut result: Value) -> Result<ReadResourceResult, Error> {
    check_is_complete(&result)?;
    let contents = take_list(&mut result, "contents")?;
    let mut decoded: ReadResourceResult = tolerantly(&result).map_err(malformed)?;
    decoded.contents = contents.iter().filter_map(|it| kept("resource", tolerantly(it))).collect();
    Ok(decoded)
}

pub(crate) fn completion(result: Value) -> Result<Completion, Error> {
    tolerantly(&result["completion"]).map_err(malformed)
}

/// A tool's value: its structured content, or else its text as JSON, or else that text.
pub(crate) fn structured<T: DeserializeOwned>(raw: Value, max_values: usize) -> Result<T, Error> {
    let result = tool_result(raw.clone())?;
    let text = result.first_text();
    if result.failed() {
        let message = format!("the tool failed: {}", excerpt(text.unwrap_or("it gave no reason")));
        return Err(Error::unknown(ErrorKind::Tool, message).with_result(raw));
    }
    let decoded = match &result.structured_content {
        // An older revision allows only objects, so servers wrap any other value.
        Some(value) => T::deserialize(value).or_else(|fault| {
            let wrapped = value.as_object().filter(|members| members.len() == 1);
            wrapped.and_then(|it| it.get(StructuredForm::KEY)).map_or(Err(fault), T::deserialize)
        }),
        None => match text.map(|text| incoming::parse(text, max_values)) {
            Some(Ok(value)) => T::deserialize(value)
                .or_else(|fault| T::deserialize(json!(text)).map_err(|_| fault)),
            _ => T::deserialize(json!(text)),
        },
    };
    decoded.map_err(|fault| {
        let message = format!("the result does not fit its type: {}", excerpt(&fault.to_string()));
        Error::unknown(ErrorKind::Output, message).with_result(raw)
    })
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::unknown(ErrorKind::Protocol, format_args!("the server's result is malformed: {cause}"))
}

/// An entry that can be used. Any other is reported.
pub(crate) fn kept<T>(what: &str, entry: Result<T, String>) -> Option<T> {
    entry.inspect_err(|cause| tracing::warn!(?cause, "left out a malformed {what}")).ok()
}

fn check_is_complete(result: &Value) -> Result<(), Error> {
    match result["resultType"].as_str() {
        _ if !result.is_object() => Err(malformed("it is no object")),
        Some(other) if other != ResultType::COMPLETE.as_str() => {
            Err(malformed(format_args!("its type `{other:.100}` is unknown"))
                .with_result(result.clone()))
        }
        _ => Ok(()),
    }
}

/// Leaves an empty list in the member's place. A list that is missing counts as empty.
fn take_list(result: &mut Value, member: &str) -> Result<Vec<Value>, Error> {
    match std::mem::replace(&mut result[member], json!([])) {
        Value::Array(entries) => Ok(entries),
        Value::Null => Ok(Vec::new()),
        _ => Err(malformed(format_args!("`{member}` is no list"))),
    }
}

fn block(block: Value) -> Result<ContentBlock, String> {
    let known = match block["type"].as_str() {
        Some("text") => tolerantly(&block).map(ContentBlock::Text),
        Some("image") => tolerantly(&block).map(ContentBlock::Image),
        Some("audio") => tolerantly(&block).map(ContentBlock::Audio),
        Some("resource_link") => tolerantly(&block).map(ContentBlock::ResourceLink),
        Some("resource") => tolerantly(&block).map(ContentBlock::Resource),
        _ => Err("it is no object".into()),
    };
    match (known, block) {
        (Err(_), Value::Object(members)) => Ok(ContentBlock::Other(members)),
        (known, _) => known,
    }
}
