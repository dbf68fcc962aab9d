//! Counts the values in a client's JSON text before it is parsed.
//!
//! `{"a":1}` is 7 bytes of text and 700 as a [`Value`], so a limit on bytes does not bound memory.
//! The count is weighted so that each unit stands for about [`BYTES_PER_VALUE`].

use std::fmt;

use mcp_protocol::{frame::has_reserved_key, scan::Cursor};
use serde::de::Error;
use serde_json::Value;

pub(super) const BYTES_PER_VALUE: usize = 64;
/// What an array or object counts, beyond the one of any value: a `Vec` has room for at least four.
const CONTAINER: usize = 2;
/// What an object in a tree counts beyond that: a node of a `BTreeMap` has room for eleven members.
const MAP: usize = 6;
/// No JSON counts more for each byte than `{}` does.
const MOST_PER_BYTE: usize = 5;

/// How many more JSON values may be parsed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueBudget {
    limit: usize,
    left: usize,
}

/// Why JSON text is not parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unparsed {
    /// It has more values than this limit.
    TooManyValues(usize),
    ReservedKey,
}

/// What JSON text is decoded into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    /// Structs, whose keys take no memory.
    Structs,
    /// Maps or a [`Value`].
    Tree,
}

/// The most that `text` can count. This takes the marks inside strings too, which is far quicker
/// than an exact count, and covers the JSON that mending reads out of strings.
pub(super) fn most_values(text: &[u8], target: Target) -> usize {
    let marks = |mark| memchr::memchr_iter(mark, text).count();
    let objects = marks(b'{');
    let in_structs = 1 + marks(b',') + (1 + CONTAINER) * (marks(b'[') + objects);
    match target {
        Target::Structs => in_structs,
        Target::Tree => in_structs + MAP * objects + marks(b':'),
    }
}

impl ValueBudget {
    pub(crate) const UNLIMITED: Self = Self::new(usize::MAX);

    pub(crate) const fn new(limit: usize) -> Self {
        Self { limit, left: limit }
    }

    /// Checks text that may go into structs. No target takes less, so this is the first check of
    /// any text.
    pub(crate) fn check_structs(self, text: &str) -> Result<(), Unparsed> {
        if self.surely_covers(text) || most_values(text.as_bytes(), Target::Structs) <= self.left {
            return Ok(());
        }
        self.count(text, Target::Structs).map(drop)
    }

    /// Checks text that may become a tree. It may be given in parts, cut between tokens.
    pub(crate) fn check_tree(mut self, parts: &[&str]) -> Result<(), Unparsed> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        if length <= self.left / MOST_PER_BYTE && !parts.iter().copied().any(has_reserved_key) {
            return Ok(());
        }
        parts.iter().try_for_each(|part| self.spend(part))
    }

    /// Whether the text is too short to be past the budget, whatever it holds.
    pub(crate) fn surely_covers(self, text: &str) -> bool {
        text.len() <= self.left / MOST_PER_BYTE
    }

    /// Takes the values of text that becomes a tree out of the budget.
    pub(crate) fn spend(&mut self, text: &str) -> Result<(), Unparsed> {
        self.left -= self.count(text, Target::Tree)?;
        if has_reserved_key(text) { Err(Unparsed::ReservedKey) } else { Ok(()) }
    }

    /// Parses text that is within the budget.
    pub(crate) fn parse(self, text: &str) -> serde_json::Result<Value> {
        self.check_tree(&[text]).map_err(Error::custom)?;
        serde_json::from_str(text)
    }

    /// Stops as soon as the count is past the budget. The syntax is left to the parser.
    fn count(self, text: &str, target: Target) -> Result<usize, Unparsed> {
        let (bytes, is_tree) = (text.as_bytes(), target == Target::Tree);
        // Each value but the outermost follows a comma or an opening bracket.
        let (mut count, mut at) = (1, 0);
        while at < bytes.len() && count <= self.left {
            match bytes[at] {
                b'"' => {
                    // The parser stops at a malformed string too.
                    let Ok(quoted) = Cursor::new(&text[at..], 0).span(Cursor::skip) else { break };
                    at += quoted.len() - 1;
                }
                b',' => count += 1,
                b'{' if is_tree => count += 1 + CONTAINER + MAP,
                b'{' | b'[' => count += 1 + CONTAINER,
                b':' if is_tree => count += 1,
                _ => {}
            }
            at += 1;
        }
        if count <= self.left { Ok(count) } else { Err(Unparsed::TooManyValues(self.limit)) }
    }
}

impl fmt::Display for Unparsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooManyValues(limit) => {
                write!(f, "JSON values past the limit of {limit} (an object counts as several)")
            }
            Self::ReservedKey => f.write_str("a reserved field name"),
        }
    }
}
