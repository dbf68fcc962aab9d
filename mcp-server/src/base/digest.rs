//! A digest of what a value means: the order of keys and the spelling of numbers do not count.
//!
//! Sealed state and stored keys depend on it, so it is part of their formats.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::base::{json::sorted_members, token::hex};

pub(crate) fn of(value: &Value) -> [u8; 32] {
    let mut hash = Sha256::new();
    feed(&mut hash, value);
    hash.finalize().into()
}

/// The first 128 bits of [`of`], as text.
pub(crate) fn short(value: &Value) -> String {
    hex(&of(value)[..16])
}

fn feed(hash: &mut Sha256, value: &Value) {
    let mut head = |tag: u8, length: usize| {
        hash.update([tag]);
        hash.update((length as u64).to_be_bytes());
    };
    match value {
        Value::Null => head(b'z', 0),
        Value::Bool(flag) => head(b'b', usize::from(*flag)),
        Value::Number(number) => {
            // Rust prints a whole float with no fraction and no exponent, as it does an integer.
            let exact = number.as_i64().map(i128::from).or(number.as_u64().map(i128::from));
            let text = match (exact, number.as_f64()) {
                (Some(integer), _) => integer.to_string(),
                (None, Some(float)) => (float + 0.0).to_string(),
                (None, None) => number.to_string(),
            };
            head(b'n', text.len());
            hash.update(text);
        }
        Value::String(text) => {
            head(b's', text.len());
            hash.update(text);
        }
        Value::Array(items) => {
            head(b'a', items.len());
            items.iter().for_each(|item| feed(hash, item));
        }
        Value::Object(members) => {
            head(b'o', members.len());
            for (key, member) in sorted_members(members) {
                hash.update((key.len() as u64).to_be_bytes());
                hash.update(key);
                feed(hash, member);
            }
        }
    }
}
