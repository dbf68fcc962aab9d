//! Why a frame or a message cannot be read.

use std::fmt;

use crate::RequestId;

/// Why a frame or a message cannot be read. For the first two, [`Salvaged`](super::Salvaged) may
/// still find its id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadError {
    /// It is not UTF-8, or not JSON. The text says what is wrong, and where.
    NotJson(String),
    /// It nests past the limit.
    TooDeep,
    /// It is an array with no message.
    EmptyBatch,
    /// It is an array with more messages than the limit.
    BatchTooLong,
    /// It is no response, and no object with a string `method`. This is its id, if it has one.
    NoMethod(Option<RequestId>),
    /// Its `id` is neither a string nor an integer.
    BadId,
    /// The request with this id lacks `"jsonrpc": "2.0"`.
    BadVersion(RequestId),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotJson(cause) => write!(f, "Invalid JSON: {cause}"),
            Self::TooDeep => f.write_str("The message nests past the limit"),
            Self::EmptyBatch => f.write_str("The batch is empty"),
            Self::BatchTooLong => f.write_str("The batch is past the limit"),
            Self::NoMethod(_) => f.write_str("A request is an object with a string `method`"),
            Self::BadId => f.write_str("`id` must be a string or an integer"),
            Self::BadVersion(_) => f.write_str(r#"`jsonrpc` must be "2.0""#),
        }
    }
}

impl std::error::Error for ReadError {}
