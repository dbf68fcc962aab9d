//! Looks into JSON text without decoding its values.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::ReadError;
use crate::scan::{Cursor, Stop, Walk, values};

/// The depth at which serde_json refuses to decode. What a message holds is at least one level less
/// deep than the message, so all of a message within this limit can be decoded.
pub const MAX_DEPTH: usize = 128;

const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// Decodes JSON text that is a string, without a copy unless it has escapes. The text must be one
/// well-formed value, as all text from this module is. `None` for any other kind of value, and for
/// a string with a lone surrogate.
#[inline]
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    match inside.contains('\\') {
        false => Some(inside.into()),
        true => serde_json::from_str(json).ok(),
    }
}

/// Gives `visit` the name and the JSON text of each member of an object, in order. Any other value
/// has no members.
pub fn members<'a>(json: &'a str, visit: impl FnMut(&str, &'a str)) {
    _ = visit_members(&mut Cursor::new(json, MAX_DEPTH), visit);
}

/// Whether JSON text has the one key that is not safe to decode into a `serde_json::Value`.
///
/// serde_json parses the string under that key as JSON again, with a fresh depth limit, so a few
/// such strings inside each other overflow the stack. The text may be a part of some JSON, cut
/// between tokens.
pub fn has_reserved_key(mut json: &str) -> bool {
    // The key is either written out, or has an escape of one of its ASCII characters.
    let has = |part: &str| memchr::memmem::find(json.as_bytes(), part.as_bytes()).is_some();
    if memchr::memchr2(b'$', b'\\', json.as_bytes()).is_none()
        || !has(RESERVED_KEY) && !has("\\u00")
    {
        return false;
    }
    while let Some(start) = json.find('"') {
        // A parser stops at a malformed string too.
        let Ok(quoted) = Cursor::new(&json[start..], 0).span(Cursor::skip) else { break };
        json = json[start + quoted.len()..].trim_ascii_start();
        let is_long_key = quoted.len() > RESERVED_KEY.len() && json.starts_with(':');
        if is_long_key && string(quoted).is_some_and(|key| key == RESERVED_KEY) {
            return true;
        }
    }
    false
}

/// How many values JSON text has, or `None` if that is past `limit`. An array or object counts as
/// several, so that a `serde_json::Value` takes about 64 bytes for each. That can be a hundred times
/// its text.
pub fn count_values(json: &str, limit: usize) -> Option<usize> {
    values::count(json, values::Target::Tree, limit)
}

/// Whether [`count_values`] would give a count. Short text is not read.
pub fn has_at_most_values(json: &str, limit: usize) -> bool {
    json.len() <= limit / values::MOST_PER_BYTE && limit > 0 || count_values(json, limit).is_some()
}

/// Like [`members`], for the value at a cursor.
pub(super) fn visit_members<'a>(
    cursor: &mut Cursor<'a>,
    mut visit: impl FnMut(&str, &'a str),
) -> Walk {
    walk_members(cursor, |name, cursor| cursor.span(Cursor::skip).map(|value| visit(name, value)))
}

/// Passes a value. If it is an object, `pass_member` gets each member's name, and passes its value.
pub(super) fn walk_members<'a>(
    cursor: &mut Cursor<'a>,
    mut pass_member: impl FnMut(&str, &mut Cursor<'a>) -> Walk,
) -> Walk {
    if cursor.peek() != b'{' {
        return cursor.skip();
    }
    let mut has_more = cursor.enter()?;
    while has_more {
        let key = cursor.key()?;
        match key.plain() {
            Some(name) => pass_member(name, cursor)?,
            // A lone surrogate in a key does not fail the message.
            None => pass_member(&key.text().unwrap_or_default(), cursor)?,
        }
        has_more = cursor.has_more(b'}')?;
    }
    Ok(())
}

/// Why a walk through `text` stopped. serde_json says what is wrong with the syntax, and where.
pub(super) fn read_error(stop: Stop, text: &str) -> ReadError {
    if stop == Stop::TooDeep {
        return ReadError::TooDeep;
    }
    let cause = serde_json::from_str::<IgnoredAny>(text).err();
    ReadError::NotJson(cause.map(|error| error.to_string()).unwrap_or_default())
}
