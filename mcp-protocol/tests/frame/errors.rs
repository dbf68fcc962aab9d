//! Each `ReadError`: what causes it, and what it says.

use mcp_protocol::frame::{Frame, MAX_DEPTH, ReadError};

use crate::{read_frame, read_message};

#[test]
fn text_that_is_not_json() {
    for text in ["", "hello", "{", r#"{"method":"m",}"#, r#"{"method":"m"} {}"#, "[1,"] {
        assert!(matches!(read_message(text), Err(ReadError::NotJson(_))), "{text}");
    }
    for bytes in [&b"[1,"[..], b"[1] 2", b"{\"a\":\"\xff\"}", b"[\"\xc3\"]"] {
        assert!(matches!(read_frame(bytes), Err(ReadError::NotJson(_))), "{bytes:?}");
    }
}

#[test]
fn an_empty_batch() {
    assert_eq!(read_frame(b"[]"), Err(ReadError::EmptyBatch));
    assert_eq!(read_frame(b" [ \n] "), Err(ReadError::EmptyBatch));
}

#[test]
fn a_batch_at_and_past_its_limit() {
    let read = |text: &'static str, limit| Frame::read(text.as_bytes(), MAX_DEPTH, limit);
    assert_eq!(read("[1,2]", 2), Ok(Frame::Batch(vec!["1", "2"])));
    assert_eq!(read("[1,2]", usize::MAX), Ok(Frame::Batch(vec!["1", "2"])));
    assert_eq!(read("[1,2,3]", 2), Err(ReadError::BatchTooLong));
    assert_eq!(read("[1]", 0), Err(ReadError::BatchTooLong));
    assert!(matches!(read("[1,2,3,4,?]", 2), Err(ReadError::NotJson(_))));
}

#[test]
fn a_message_without_a_method_keeps_its_id() {
    for text in ["{}", "7", "null", "\"ping\"", "[]", r#"{"id":null}"#, r#"{"method":null}"#] {
        assert_eq!(read_message(text), Err(ReadError::NoMethod(None)), "{text}");
    }
    for text in [r#"{"id":7}"#, r#"{"id":7,"method":5}"#, r#"{"id":7,"method":5,"result":1}"#] {
        assert_eq!(read_message(text), Err(ReadError::NoMethod(Some(7.into()))), "{text}");
    }
}

#[test]
fn an_id_that_is_no_string_or_integer() {
    for id in ["null", "1.5", "1e3", "true", "[1]", "{}", r#""\ud800""#] {
        let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"m"}}"#);
        assert_eq!(read_message(&text), Err(ReadError::BadId), "{id}");
    }
}

#[test]
fn only_a_request_needs_the_version() {
    for version in ["", r#""jsonrpc":"1.0","#, r#""jsonrpc":2.0,"#, r#""jsonrpc":null,"#] {
        let request = format!(r#"{{{version}"id":"a","method":"m"}}"#);
        assert_eq!(read_message(&request), Err(ReadError::BadVersion("a".into())));
        assert!(read_message(&format!(r#"{{{version}"method":"m"}}"#)).is_ok());
        assert!(read_message(&format!(r#"{{{version}"id":"a","result":1}}"#)).is_ok());
    }
}

#[test]
fn each_error_says_what_is_wrong() {
    for (error, text) in [
        (read_message("?").unwrap_err(), "Invalid JSON: expected value at line 1 column 1"),
        (ReadError::TooDeep, "The message nests past the limit"),
        (ReadError::EmptyBatch, "The batch is empty"),
        (ReadError::BatchTooLong, "The batch is past the limit"),
        (ReadError::NoMethod(None), "A request is an object with a string `method`"),
        (ReadError::BadId, "`id` must be a string or an integer"),
        (ReadError::BadVersion(1.into()), r#"`jsonrpc` must be "2.0""#),
    ] {
        assert_eq!(error.to_string(), text);
    }
}
