//! JSON text.

use serde::Serialize;

/// Encodes one of the crate's own types. That fails only for a map whose keys are no strings, and
/// none of them has one.
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("has only string keys")
}
