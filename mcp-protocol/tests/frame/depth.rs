//! The limit on nesting.

use mcp_protocol::frame::{Frame, MAX_DEPTH, Message, ReadError};
use proptest::prelude::*;
use serde_json::Value;

use crate::{config, generate, read_frame, read_message};

fn arrays(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn objects(depth: usize) -> String {
    r#"{"a":"#.repeat(depth) + "0" + &"}".repeat(depth)
}

/// A message that is one level deeper than `params`.
fn notification(params: &str) -> String {
    format!(r#"{{"method":"m","params":{params}}}"#)
}

/// Goes by the text and not by a `Value`, which would lose all but the last of a repeated key.
fn depth_of(json: &str) -> usize {
    let mut deepest = 0;
    if json.starts_with('[') {
        let items: Vec<&serde_json::value::RawValue> = serde_json::from_str(json).unwrap();
        deepest = items.iter().map(|item| depth_of(item.get())).max().unwrap_or(0);
    }
    mcp_protocol::frame::members(json, |_, value| deepest = deepest.max(depth_of(value)));
    deepest + usize::from(json.starts_with(['[', '{']))
}

#[test]
fn a_message_may_reach_the_limit_but_not_pass_it() {
    for nested in [arrays, objects] {
        assert!(read_message(&notification(&nested(MAX_DEPTH - 1))).is_ok());
        assert_eq!(read_message(&notification(&nested(MAX_DEPTH))), Err(ReadError::TooDeep));
        assert_eq!(read_message(&notification(&nested(100_000))), Err(ReadError::TooDeep));
    }
}

#[test]
fn the_params_of_the_deepest_message_are_the_deepest_that_serde_json_decodes() {
    assert!(serde_json::from_str::<Value>(&arrays(MAX_DEPTH - 1)).is_ok());
    assert!(serde_json::from_str::<Value>(&arrays(MAX_DEPTH)).is_err());
}

#[test]
fn a_batch_counts_as_one_level() {
    let batch = |depth| format!("[{}]", notification(&arrays(depth)));
    assert!(matches!(read_frame(batch(MAX_DEPTH - 2).as_bytes()), Ok(Frame::Batch(_))));
    assert_eq!(read_frame(batch(MAX_DEPTH - 1).as_bytes()), Err(ReadError::TooDeep));
}

#[test]
fn brackets_in_strings_and_in_siblings_do_not_add_up() {
    let brackets = "[{".repeat(MAX_DEPTH);
    let siblings = vec!["[]"; 2 * MAX_DEPTH].join(",");
    for params in [format!(r#"["\\","\"{brackets}"]"#), format!("[{siblings}]")] {
        assert!(read_message(&notification(&params)).is_ok(), "{params}");
    }
}

#[test]
fn the_earlier_of_bad_syntax_and_too_much_depth_is_reported() {
    let deep = "[".repeat(MAX_DEPTH);
    assert_eq!(read_message(&notification(&format!("{deep}?"))), Err(ReadError::TooDeep));
    assert!(matches!(read_message(&notification(&format!("?{deep}"))), Err(ReadError::NotJson(_))));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_limit_is_exact(params in generate::value()) {
        let (text, depth) = (notification(&params), depth_of(&params) + 1);
        prop_assert_eq!(Message::read(&text, depth, |_, _| {}).err(), None);
        prop_assert_eq!(Message::read(&text, depth - 1, |_, _| {}), Err(ReadError::TooDeep));
    }
}
