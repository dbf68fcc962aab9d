//! `Message::read` and `Frame::read` agree with serde_json.

use mcp_protocol::{
    RequestId,
    frame::{self, Frame, MAX_DEPTH, Message, ReadError},
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::{config, generate, read_frame, read_message};

/// A [`Message`] with its JSON text parsed.
#[derive(Debug, PartialEq)]
enum Parsed {
    Request(RequestId, String, Option<Value>),
    Notification(String, Option<Value>),
    Response(Option<RequestId>, Result<Value, Value>),
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

fn parsed(message: Message<'_>) -> Parsed {
    match message {
        Message::Request { id, method, params } => {
            Parsed::Request(id, method.into(), params.map(parse))
        }
        Message::Notification { method, params } => {
            Parsed::Notification(method.into(), params.map(parse))
        }
        Message::Response { id, outcome } => {
            Parsed::Response(id, outcome.map(parse).map_err(parse))
        }
    }
}

/// What a message is, worked out from serde_json's tree of it.
fn expected(tree: &Value) -> Result<Parsed, ReadError> {
    let unless_null = |name| tree.get(name).filter(|value| !value.is_null()).cloned();
    let id = serde_json::from_value::<RequestId>(tree["id"].clone()).ok();
    if tree["method"].is_null() && (tree.get("result").is_some() || tree.get("error").is_some()) {
        let outcome = unless_null("error").map_or(Ok(tree["result"].clone()), Err);
        return Ok(Parsed::Response(id, outcome));
    }
    match (tree["method"].as_str(), id) {
        (None, id) => Err(ReadError::NoMethod(id)),
        (Some(_), None) if tree.get("id").is_some() => Err(ReadError::BadId),
        (Some(method), None) => Ok(Parsed::Notification(method.into(), unless_null("params"))),
        (Some(_), Some(id)) if tree["jsonrpc"] != "2.0" => Err(ReadError::BadVersion(id)),
        (Some(method), Some(id)) => Ok(Parsed::Request(id, method.into(), unless_null("params"))),
    }
}

/// `text` with one character removed or replaced.
fn damaged(text: &str, at: Index, replacement: &str) -> String {
    let (start, removed) = text.char_indices().nth(at.index(text.chars().count())).unwrap();
    format!("{}{replacement}{}", &text[..start], &text[start + removed.len_utf8()..])
}

fn replacement() -> impl Strategy<Value = &'static str> {
    select(&["", "\"", "\\", "{", "}", "[", "]", ",", ":", "é", "\u{c}"][..])
}

fn syntax_error(text: &str) -> Option<ReadError> {
    let error = serde_json::from_str::<IgnoredAny>(text).err()?;
    Some(ReadError::NotJson(error.to_string()))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_message_is_what_serde_json_reads(text in generate::message()) {
        prop_assert_eq!(read_message(&text).map(parsed), expected(&parse(&text)));
    }

    #[test]
    fn the_visitor_gets_each_member_of_params(text in generate::message()) {
        let mut visited = Map::new();
        _ = Message::read(&text, MAX_DEPTH, |name, json| {
            visited.insert(name.into(), parse(json));
        });
        prop_assert_eq!(visited, parse(&text)["params"].as_object().cloned().unwrap_or_default());
    }

    #[test]
    fn members_and_strings_are_what_serde_json_reads(text in generate::value()) {
        let (tree, mut visited) = (parse(&text), Map::new());
        frame::members(&text, |name, json| drop(visited.insert(name.into(), parse(json))));
        prop_assert_eq!(visited, tree.as_object().cloned().unwrap_or_default());
        let string = frame::string(&text);
        prop_assert_eq!(string.as_deref(), tree.as_str());
    }

    #[test]
    fn a_damaged_message_has_serde_jsons_syntax_error(
        text in generate::message(),
        at: Index,
        replacement in replacement(),
    ) {
        let text = damaged(&text, at, replacement);
        let error = read_message(&text).err().filter(|it| matches!(it, ReadError::NotJson(_)));
        prop_assert_eq!(error, syntax_error(&text));
    }

    #[test]
    fn a_single_frame_loses_only_its_padding(
        text in generate::message(),
        mark in select(&["", "\u{feff}"][..]),
        space in generate::space(),
    ) {
        let bytes = format!("{mark}{space}{text}{space}");
        prop_assert_eq!(read_frame(bytes.as_bytes()), Ok(Frame::Single(&text)));
    }

    #[test]
    fn a_batch_gives_the_text_of_each_element(
        elements in vec(prop_oneof![generate::message(), generate::value()], 1..4),
        mark in select(&["", "\u{feff}"][..]),
        space in generate::space(),
    ) {
        let inside = elements.join(&format!("{space},{space}"));
        let bytes = format!("{mark}{space}[{space}{inside}{space}]{space}");
        let expected = Frame::Batch(elements.iter().map(String::as_str).collect());
        prop_assert_eq!(read_frame(bytes.as_bytes()), Ok(expected));
    }

    #[test]
    fn a_damaged_batch_has_serde_jsons_syntax_error(
        elements in vec(generate::value(), 1..4),
        at: Index,
        replacement in replacement(),
    ) {
        let text = format!("[{}", damaged(&(elements.join(",") + "]"), at, replacement));
        let error = read_frame(text.as_bytes()).err().filter(|it| *it != ReadError::EmptyBatch);
        prop_assert_eq!(error, syntax_error(text.trim_ascii()));
    }
}

#[test]
fn params_keep_their_exact_text() {
    for params in ["{}", "{ }", "{ \"a\" : 1.0 , \"b\":{ } \n}", "[ 1 ]", "18446744073709551617"] {
        let text = format!(r#"{{"params" : {params} ,"method":"m"}}"#);
        let expected = Message::Notification { method: "m".into(), params: Some(params) };
        assert_eq!(read_message(&text), Ok(expected));
    }
}

#[test]
fn the_last_of_a_repeated_member_counts() {
    let text =
        r#"{"jsonrpc":"2.0","id":1,"method":"a","params":{},"id":2,"method":"b","params":[]}"#;
    assert_eq!(read_message(text).map(parsed), expected(&parse(text)));
}

/// serde_json cannot build a tree of this text, but JavaScript sends it for a string cut in two.
#[test]
fn a_lone_surrogate_does_not_fail_the_message() {
    let text = r#"{"\ud800":0,"method":"m","params":{"\ud800":"\ud800"}}"#;
    let params = Some(r#"{"\ud800":"\ud800"}"#);
    assert_eq!(read_message(text), Ok(Message::Notification { method: "m".into(), params }));
    assert_eq!(frame::string(r#""\ud800""#), None);
}
