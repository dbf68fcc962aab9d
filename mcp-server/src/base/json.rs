//! JSON text.

use mcp_protocol::{frame::MAX_DEPTH, scan::Cursor};
use serde::Serialize;
use serde_json::{Map, Value};

/// Encodes one of the crate's own types. That fails only for a map whose keys are no strings, and
/// none of them has one.
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("has only string keys")
}

/// An object's members by name. serde_json's own order depends on its `preserve_order` feature.
pub(crate) fn sorted_members(object: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut members: Vec<_> = object.iter().collect();
    members.sort_unstable_by_key(|(name, _)| *name);
    members
}

/// The text of an object without the members whose names are `unwanted`. `None` if `json` is no
/// object.
pub(crate) fn without(json: &str, mut unwanted: impl FnMut(&str) -> bool) -> Option<String> {
    let (mut cursor, mut kept) = (Cursor::new(json, MAX_DEPTH), String::from("{"));
    let mut has_more = (cursor.peek() == b'{').then(|| cursor.enter().ok())??;
    while has_more {
        let mut name = None;
        let member = cursor.span(|cursor| {
            name = cursor.key()?.text();
            cursor.skip()
        });
        let member = member.ok()?;
        if !name.is_some_and(|name| unwanted(&name)) {
            kept.extend([if kept.len() > 1 { "," } else { "" }, member]);
        }
        has_more = cursor.has_more(b'}').ok()?;
    }
    Some(kept + "}")
}
