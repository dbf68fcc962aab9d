//! Pieces of error messages, each cut to a bounded length because it may quote a client's input.

use serde_json::Value;

use crate::base::json::sorted_members;

/// Words one fault as a line of bounded length. `path` leads to the value, and is empty for the
/// root.
pub(super) fn line(path: &str, problem: &str) -> String {
    match path.strip_prefix('.').unwrap_or(path) {
        "" => clip(problem, 1000),
        path => format!("`{}`: {}", clip(path, 200), clip(problem, 1000)),
    }
}

/// A short form of a value, to quote in a message.
pub(super) fn preview(value: &Value) -> String {
    let flat = |value: &Value| match value {
        Value::String(text) => Value::from(clip(text, 60)).to_string(),
        Value::Array(_) => "[…]".to_owned(),
        Value::Object(_) => "{…}".to_owned(),
        _ => clip(&value.to_string(), 60),
    };
    match value {
        Value::Array(items) if items.len() > 4 => format!("an array of {} items", items.len()),
        Value::Array(items) => format!("[{}]", join(items.iter().map(flat), ", ")),
        Value::Object(fields) => {
            let fields = sorted_members(fields);
            let shown = fields.iter().map(|(name, v)| format!("{:?}: {}", clip(name, 40), flat(v)));
            clip(&format!("{{{}}}", join(shown, ", ")), 200)
        }
        _ => flat(value),
    }
}

/// Joins `parts`, and ends with an ellipsis once the text is past 600 bytes.
pub(super) fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    let mut text = String::new();
    for part in parts {
        if !text.is_empty() {
            text += separator;
        }
        if text.len() > 600 {
            return text + "…";
        }
        text += &part;
    }
    text
}

/// Shortens `text` to about `bytes` by cutting out its middle. The end is kept because serde's
/// messages end with what was expected.
pub(super) fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(bytes / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    format!("{head}…{tail}")
}
