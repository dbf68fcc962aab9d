//! A place in JSON text, and the moves from it.

use std::borrow::Cow;

use super::token::{self, Escapes};
use crate::frame::MAX_DEPTH;

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// The text is not JSON.
    Malformed,
    /// It nests past the limit.
    TooDeep,
    /// The text is sound, but whoever walks it found something that it does not accept.
    Refused,
}

/// The outcome of a move.
pub type Walk<T = ()> = Result<T, Stop>;

/// A place in JSON text. All that it passes is checked, except that escapes may be lone surrogates.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
    /// How many more arrays and objects may open.
    depth_left: usize,
}

/// A string, still as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a> {
    /// With its quotes.
    json: &'a str,
    escapes: Escapes,
}

impl<'a> Quoted<'a> {
    /// Its text, unless it has escapes.
    #[inline(always)]
    pub fn plain(self) -> Option<&'a str> {
        (self.escapes == Escapes::None).then(|| &self.json[1..self.json.len() - 1])
    }

    /// Its text, with any escapes decoded. `None` if it has a lone surrogate.
    #[inline(never)]
    pub fn text(self) -> Option<Cow<'a, str>> {
        self.plain().map(Cow::Borrowed).or_else(|| serde_json::from_str(self.json).ok())
    }

    /// Whether one of its escapes is half of a pair, which no Rust string can hold.
    #[inline(always)]
    pub fn has_lone_surrogate(self) -> bool {
        self.escapes == Escapes::Surrogates && self.text().is_none()
    }
}

impl<'a> Cursor<'a> {
    /// A `max_depth` past [`MAX_DEPTH`] counts as that.
    #[inline]
    pub fn new(text: &'a str, max_depth: usize) -> Self {
        Self { text, at: 0, depth_left: max_depth.min(MAX_DEPTH) }
    }

    /// The next byte that is not white space, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        let byte;
        (byte, self.at) = token::next(self.text.as_bytes(), self.at);
        byte
    }

    /// Checks that only white space is left.
    #[inline]
    pub fn end(&mut self) -> Walk {
        self.peek();
        if self.at == self.text.len() { Ok(()) } else { Err(Stop::Malformed) }
    }

    /// The text of the value that `walk` passes.
    #[inline(always)]
    pub fn span(&mut self, walk: impl FnOnce(&mut Self) -> Walk) -> Walk<&'a str> {
        self.peek();
        let start = self.at;
        walk(self)?;
        Ok(&self.text[start..self.at])
    }

    /// Passes any value.
    #[inline(always)]
    pub fn skip(&mut self) -> Walk {
        let (first, text) = (self.peek(), self.text.as_bytes());
        self.at = match first {
            b'{' | b'[' => nested(text, self.at, self.depth_left)?,
            _ => scalar(text, self.at, first).ok_or(Stop::Malformed)?,
        };
        Ok(())
    }

    /// Enters an object or array, and gives whether it has anything. If not, it has been passed.
    #[inline(always)]
    pub fn enter(&mut self) -> Walk<bool> {
        // In ASCII, each closing bracket is two after its opening one.
        let close = self.peek() + 2;
        self.at += 1;
        let depth_left = self.depth_left.checked_sub(1).ok_or(Stop::TooDeep)?;
        if self.peek() == close {
            self.at += 1;
            return Ok(false);
        }
        self.depth_left = depth_left;
        Ok(true)
    }

    /// After a value, passes a comma and gives true, or else passes `close`.
    #[inline(always)]
    pub fn has_more(&mut self, close: u8) -> Walk<bool> {
        let byte = self.peek();
        self.at += 1;
        if byte == b',' {
            return Ok(true);
        }
        self.depth_left += 1;
        if byte == close { Ok(false) } else { Err(Stop::Malformed) }
    }

    /// Passes a member's key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Walk<Quoted<'a>> {
        let key = self.quoted(token::string)?;
        self.at = token::expect(self.text.as_bytes(), self.at, b':').ok_or(Stop::Malformed)?;
        Ok(key)
    }

    /// Passes a string, without checking its escapes. The decoder that reads it later does that.
    #[inline(always)]
    pub fn unchecked_string(&mut self) -> Walk<Quoted<'a>> {
        self.quoted(token::unchecked_string)
    }

    #[inline(always)]
    fn quoted(
        &mut self,
        end: impl Fn(&[u8], usize) -> Option<(usize, Escapes)>,
    ) -> Walk<Quoted<'a>> {
        let text = self.text.as_bytes();
        let start = token::expect(text, self.at, b'"').ok_or(Stop::Malformed)?;
        let (end, escapes) = end(text, start).ok_or(Stop::Malformed)?;
        self.at = end;
        Ok(Quoted { json: &self.text[start - 1..end], escapes })
    }

    /// Passes the next number if it is an integer of up to 18 digits.
    #[inline(always)]
    pub fn small_integer(&mut self) -> Option<i64> {
        let text = self.text.as_bytes();
        let is_negative = self.peek() == b'-';
        let start = self.at + usize::from(is_negative);
        let (mut end, mut value) = (start, 0_i64);
        while let digit @ b'0'..=b'9' = token::byte(text, end) {
            (end, value) = (end + 1, value.wrapping_mul(10).wrapping_add((digit - b'0').into()));
        }
        // To serde_json, `-0` is a float.
        let is_small = (1..=18).contains(&(end - start))
            && !matches!(token::byte(text, end), b'.' | b'e' | b'E')
            && (token::byte(text, start) != b'0' || end == self.at + 1);
        is_small.then(|| {
            self.at = end;
            if is_negative { -value } else { value }
        })
    }
}

#[inline(always)]
fn scalar(text: &[u8], at: usize, first: u8) -> Option<usize> {
    match first {
        b'"' => Some(token::string(text, at + 1)?.0),
        b't' => token::word(text, at, b"true"),
        b'f' => token::word(text, at, b"false"),
        b'n' => token::word(text, at, b"null"),
        _ => token::number(text, at),
    }
}

/// The end of the object or array that begins at `at`.
#[inline(never)]
fn nested(text: &[u8], mut at: usize, max_depth: usize) -> Walk<usize> {
    // The closing bracket of each level. Outside the first, there is none.
    let (mut outer, mut close, mut depth) = ([0_u8; MAX_DEPTH], 0, 0);
    loop {
        if close == b'}' {
            let key = token::expect(text, at, b'"').and_then(|at| token::string(text, at));
            at = key.and_then(|(at, _)| token::expect(text, at, b':')).ok_or(Stop::Malformed)?;
        }
        let mut byte;
        (byte, at) = token::next(text, at);
        if matches!(byte, b'{' | b'[') {
            if depth == max_depth {
                return Err(Stop::TooDeep);
            }
            (outer[depth % MAX_DEPTH], close, depth) = (close, byte + 2, depth + 1);
            (byte, at) = token::next(text, at + 1);
            if byte != close {
                continue;
            }
        } else {
            (byte, at) = token::next(text, scalar(text, at, byte).ok_or(Stop::Malformed)?);
        }
        while byte != b',' {
            if byte != close {
                return Err(Stop::Malformed);
            }
            depth -= 1;
            if depth == 0 {
                return Ok(at + 1);
            }
            close = outer[depth % MAX_DEPTH];
            (byte, at) = token::next(text, at + 1);
        }
        at += 1;
    }
}
