//! The parts of JSON text. Each reading function takes where its part begins, and gives where it
//! ends, or `None` if it is malformed. They are inlined, since a call for each token would cost
//! more than reading it.

use super::special::plain_until;

/// The byte at a place, or 0 past the end.
#[inline(always)]
pub(super) fn byte(text: &[u8], at: usize) -> u8 {
    if at < text.len() { text[at] } else { 0 }
}

/// The next byte that is not white space, and its place.
#[inline(always)]
pub(super) fn next(text: &[u8], at: usize) -> (u8, usize) {
    match byte(text, at) {
        ..=b' ' => past_space(text, at),
        byte => (byte, at),
    }
}

#[cold]
fn past_space(text: &[u8], mut at: usize) -> (u8, usize) {
    while matches!(byte(text, at), b' ' | b'\t' | b'\n' | b'\r') {
        at += 1;
    }
    (byte(text, at), at)
}

#[inline(always)]
pub(super) fn expect(text: &[u8], at: usize, wanted: u8) -> Option<usize> {
    if byte(text, at) == wanted {
        return Some(at + 1);
    }
    let (found, at) = past_space(text, at);
    (found == wanted).then_some(at + 1)
}

#[inline(always)]
pub(super) fn word(text: &[u8], at: usize, word: &[u8]) -> Option<usize> {
    text.get(at..)?.starts_with(word).then_some(at + word.len())
}

#[inline(always)]
pub(super) fn number(text: &[u8], at: usize) -> Option<usize> {
    let digits = |start: usize| {
        let mut end = start;
        while byte(text, end).is_ascii_digit() {
            end += 1;
        }
        (end > start).then_some(end)
    };
    let at = at + usize::from(byte(text, at) == b'-');
    let mut at = if byte(text, at) == b'0' { at + 1 } else { digits(at)? };
    if byte(text, at) == b'.' {
        at = digits(at + 1)?;
    }
    if matches!(byte(text, at), b'e' | b'E') {
        at = digits(at + 1 + usize::from(matches!(byte(text, at + 1), b'+' | b'-')))?;
    }
    Some(at)
}

/// What a string has besides plain text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Escapes {
    None,
    Some,
    /// One of them may only be valid as part of a pair.
    Surrogates,
}

/// Reads a string. `at` is just after its opening quote.
#[inline(always)]
pub(super) fn string(text: &[u8], at: usize) -> Option<(usize, Escapes)> {
    let at = plain_until(text, at);
    if byte(text, at) == b'"' { Some((at + 1, Escapes::None)) } else { escaped_string(text, at) }
}

#[inline(never)]
fn escaped_string(text: &[u8], mut at: usize) -> Option<(usize, Escapes)> {
    let mut escapes = Escapes::Some;
    loop {
        let escape_end = match text.get(at..)? {
            [b'"', ..] => return Some((at + 1, escapes)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at + 2,
            [b'\\', b'u', a, b, c, d, ..]
                if [a, b, c, d].iter().all(|it| it.is_ascii_hexdigit()) =>
            {
                if matches!(a, b'd' | b'D') && *b > b'7' {
                    escapes = Escapes::Surrogates;
                }
                at + 6
            }
            _ => return None,
        };
        at = plain_until(text, escape_end);
    }
}

/// Like [`string`], for text whose escapes were checked before, or will be. Only quotes matter
/// then.
#[inline(always)]
pub(super) fn unchecked_string(text: &[u8], at: usize) -> Option<(usize, Escapes)> {
    #[inline(never)]
    fn escaped(text: &[u8], start: usize) -> Option<(usize, Escapes)> {
        let text = text.get(start..)?;
        let backslashes =
            |end: usize| text[..end].iter().rev().take_while(|it| **it == b'\\').count();
        let end = memchr::memchr_iter(b'"', text).find(|quote| backslashes(*quote) % 2 == 0)?;
        let mut unicode = memchr::memmem::find_iter(&text[..end], b"\\u");
        let may_pair = unicode.any(|at| matches!(text[at + 2], b'd' | b'D'));
        Some((start + end + 1, if may_pair { Escapes::Surrogates } else { Escapes::Some }))
    }
    let at = plain_until(text, at);
    if byte(text, at) == b'"' { Some((at + 1, Escapes::None)) } else { escaped(text, at) }
}
