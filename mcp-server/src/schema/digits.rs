//! Keeping the digits of integers past 64 bits, which a `Value` rounds to floats.
//!
//! Arguments are checked and mended as a `Value`. Before they are decoded into a `u128` or an
//! `i128`, each such float is written as the digits that stood in its place in the client's text.

use std::{cell::OnceCell, collections::HashMap, fmt::Write, ptr};

use mcp_protocol::{
    frame::MAX_DEPTH,
    scan::{Cursor, Stop, Walk},
};
use serde_json::Value;

/// The digits that the client wrote for each rounded integer.
pub(super) struct OriginalDigits<'a> {
    mended: &'a Value,
    sent: &'a str,
    /// Found when they are first asked for, which for most types is never.
    found: OnceCell<DigitsByAddress>,
}

type DigitsByAddress = HashMap<*const Value, String>;

/// Whether `text` is an integer as JSON writes one, with no fraction or exponent.
pub(super) fn is_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

impl<'a> OriginalDigits<'a> {
    /// `sent` is the text that `mended` was parsed from.
    pub(super) fn new(mended: &'a Value, sent: &'a str) -> Self {
        Self { mended, sent, found: OnceCell::new() }
    }

    /// `value` is a part of `mended`.
    pub(super) fn of(&self, value: &Value) -> Option<&str> {
        let found = self.found.get_or_init(|| {
            let mut found = DigitsByAddress::new();
            // `sent` has been parsed, so the walk cannot fail.
            _ = collect(self.mended, &mut Cursor::new(self.sent, MAX_DEPTH), &mut found);
            found
        });
        found.get(&ptr::from_ref(value)).map(String::as_str)
    }

    /// The JSON text of `mended`, with each rounded integer written as it was sent.
    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        write(self.mended, self, &mut text);
        text
    }
}

/// Walks a value and the text that it came from together, and records the digits of each rounded
/// integer.
fn collect(value: &Value, cursor: &mut Cursor<'_>, originals: &mut DigitsByAddress) -> Walk {
    match (cursor.peek(), value) {
        (b'{', Value::Object(fields)) => {
            let mut has_more = cursor.enter()?;
            while has_more {
                let field = cursor.key()?.text().and_then(|name| fields.get(&*name));
                collect(field.unwrap_or_default(), cursor, originals)?;
                has_more = cursor.has_more(b'}')?;
            }
        }
        (b'[', Value::Array(items)) => {
            let (mut has_more, mut items) = (cursor.enter()?, items.iter());
            while has_more {
                collect(items.next().unwrap_or_default(), cursor, originals)?;
                has_more = cursor.has_more(b']')?;
            }
        }
        // The text has a string where the value has none, so mending read the string as JSON.
        (b'"', Value::Object(_) | Value::Array(_) | Value::Number(_)) => {
            let inner = cursor.unchecked_string()?.text().ok_or(Stop::Malformed)?;
            _ = collect(value, &mut Cursor::new(&inner, MAX_DEPTH), originals);
        }
        (_, Value::Number(number)) if number.is_f64() => {
            let written = cursor.span(Cursor::skip)?;
            // Of a key that is sent twice, only the last value counts.
            originals.remove(&ptr::from_ref(value));
            originals.extend(is_integer(written).then(|| (ptr::from_ref(value), written.into())));
        }
        _ => cursor.skip()?,
    }
    Ok(())
}

fn write(value: &Value, originals: &OriginalDigits<'_>, text: &mut String) {
    let comma = |index| if index == 0 { "" } else { "," };
    match value {
        Value::Object(fields) => {
            text.push('{');
            for (index, (name, field)) in fields.iter().enumerate() {
                _ = write!(text, "{}{}:", comma(index), Value::from(name.as_str()));
                write(field, originals, text);
            }
            text.push('}');
        }
        Value::Array(items) => {
            text.push('[');
            for (index, item) in items.iter().enumerate() {
                text.push_str(comma(index));
                write(item, originals, text);
            }
            text.push(']');
        }
        _ => match originals.of(value) {
            Some(digits) => text.push_str(digits),
            None => _ = write!(text, "{value}"),
        },
    }
}
