//! Tolerates a header that is sent several times with the same value.
//!
//! A host and its HTTP library may each set a header, and `fetch` or a proxy then joins the two
//! with a comma.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::header_names::{METHOD, PROTOCOL_VERSION, SESSION_ID};

/// The most copies of a value that are looked for in one line.
const MAX_COPIES: usize = 8;

/// Reduces each of these headers to one copy, if all its copies are equal.
///
/// `Mcp-Name` and `Mcp-Param-*` are not among them, because their true value could be `a, a`. They
/// are compared with the body through [`possible_values`] instead.
pub(crate) fn collapse(headers: &mut HeaderMap) {
    static NAMES: [HeaderName; 6] = [
        PROTOCOL_VERSION,
        METHOD,
        SESSION_ID,
        header::AUTHORIZATION,
        header::CONTENT_TYPE,
        header::ORIGIN,
    ];
    let has_list =
        |(name, line): (_, &HeaderValue)| line.as_bytes().contains(&b',') && NAMES.contains(name);
    if headers.len() == headers.keys_len() && !headers.iter().any(has_list) {
        return;
    }
    for name in &NAMES {
        if let Some(value) = only_value(headers, name) {
            headers.insert(name, value);
        }
    }
}

/// `None` unless the header is repeated, and always with the same value.
fn only_value(headers: &HeaderMap, name: &HeaderName) -> Option<HeaderValue> {
    let mut lines = headers.get_all(name).iter().peekable();
    let first = lines.next()?;
    if lines.peek().is_none() && !first.as_bytes().contains(&b',') {
        return None;
    }
    let shortest = |line| possible_values(HeaderValue::to_str(line).ok()?).last();
    let value = shortest(first)?;
    lines.all(|line| shortest(line) == Some(value)).then(|| value.parse().ok())?
}

/// The values that a header line could stand for, longest first: the line itself, and each value
/// that gives the line when its copies are joined by commas. For `a, a` they are `a, a` and `a`.
pub(crate) fn possible_values(line: &str) -> impl Iterator<Item = &str> {
    let line = line.trim_ascii();
    let repeated = (2..=MAX_COPIES).filter_map(move |copies| {
        let pieces = line.split(',').map(str::trim_ascii);
        let count = Some(pieces.clone().count()).filter(|count| count.is_multiple_of(copies))?;
        let (end, _) = line.match_indices(',').nth(count / copies - 1)?;
        let repeats = pieces.clone().zip(pieces.skip(count / copies)).all(|(a, b)| a == b);
        repeats.then(|| line[..end].trim_ascii())
    });
    std::iter::once(line).chain(repeated)
}
