//! Reads what a peer sends, for servers and clients alike.
//!
//! A *frame* is what a transport delivers at once: a line, or the body of a request. [`Lines`] cuts
//! a byte stream into frames, [`Frame::read`] finds the messages in one, and [`Message::read`]
//! tells what each is. Parameters and results stay as borrowed JSON text, to be decoded once their
//! type is known. Nothing here builds a reply.
//!
//! ```
//! use mcp_protocol::frame::{Frame, MAX_DEPTH, Message};
//!
//! let line = br#"{"jsonrpc":"2.0","id":7,"result":{"tools":[]}}"#;
//! let Frame::Single(text) = Frame::read(line, MAX_DEPTH, 100)? else { panic!("a batch") };
//! let message = Message::read(text, MAX_DEPTH, |_, _| {})?;
//! assert_eq!(message, Message::Response { id: Some(7.into()), outcome: Ok(r#"{"tools":[]}"#) });
//! # Ok::<(), mcp_protocol::frame::ReadError>(())
//! ```

mod error;
mod json;
mod lines;
mod message;

pub use error::ReadError;
pub use json::{MAX_DEPTH, count_values, has_at_most_values, has_reserved_key, members, string};
pub use lines::{Line, Lines};
pub use message::{Message, Salvaged};

use crate::scan::{Cursor, Walk};

/// The messages of a frame, each as its JSON text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// Anything but an array. [`Message::read`] checks its syntax.
    Single(&'a str),
    /// The elements of an array. Only some [revisions](crate::Revision::has_batches) allow one.
    Batch(Vec<&'a str>),
}

impl<'a> Frame<'a> {
    /// A frame without its byte order mark and the white space around it.
    pub fn trim(bytes: &[u8]) -> &[u8] {
        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii()
    }

    /// Trims a frame and splits it. A batch may nest `max_depth` levels deep, and hold
    /// `max_messages`.
    pub fn read(bytes: &'a [u8], max_depth: usize, max_messages: usize) -> Result<Self, ReadError> {
        let text = simdutf8::compat::from_utf8(Self::trim(bytes))
            .map_err(|error| ReadError::NotJson(error.to_string()))?;
        if !text.starts_with('[') {
            return Ok(Self::Single(text));
        }
        match first_elements(text, max_depth, max_messages.saturating_add(1)) {
            Err(stop) => Err(json::read_error(stop, text)),
            Ok(messages) if messages.is_empty() => Err(ReadError::EmptyBatch),
            Ok(messages) if messages.len() > max_messages => Err(ReadError::BatchTooLong),
            Ok(messages) => Ok(Self::Batch(messages)),
        }
    }
}

/// Reads a whole array, but keeps only the first elements: a list of all of `[1,1,1,..]` would take
/// eight times the memory of its text.
fn first_elements(array: &str, max_depth: usize, kept: usize) -> Walk<Vec<&str>> {
    let (mut cursor, mut elements) = (Cursor::new(array, max_depth), Vec::new());
    let mut has_more = cursor.enter()?;
    while has_more {
        let element = cursor.span(Cursor::skip)?;
        if elements.len() < kept {
            elements.push(element);
        }
        has_more = cursor.has_more(b']')?;
    }
    cursor.end().map(|()| elements)
}
