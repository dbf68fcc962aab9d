//! Regular expressions, which clients and the validator must read alike.
//!
//! JSON Schema's patterns are JavaScript's, and clients compile them in the strict `u` mode. One
//! that this mode rejects can cost a client its whole list of tools. But people write patterns for
//! Python, Java and Rust too, and the validator has Rust's engine. So a pattern is read here once,
//! and spelt for each side.

mod characters;
mod reader;
mod unicode;

use reader::{Reader, Spelling, Syntax};

/// Why a pattern cannot be relied on as it is written.
type Objection = &'static str;

/// What keeps a pattern from being sent as it is, if anything.
pub(super) fn objection(pattern: &str) -> Option<Objection> {
    Reader::spell(pattern, Syntax::Strict).err()
}

/// The pattern as `u` mode takes it. `None` if that mode has no spelling for its meaning.
pub(super) fn for_clients(pattern: &str) -> Option<String> {
    match objection(pattern) {
        None => Some(pattern.to_owned()),
        Some(_) => Reader::spell(pattern, Syntax::Lenient).ok().map(|it| it.for_clients),
    }
}

/// The pattern as the validator must get it, to match what it matches in JavaScript. One that has
/// no meaning there is left as it is, for Rust's engine to read.
#[cfg(feature = "validation")]
pub(super) fn for_validator(pattern: &str) -> String {
    Reader::spell(pattern, Syntax::Strict)
        .or_else(|_| Reader::spell(pattern, Syntax::Lenient))
        .map_or_else(|_| pattern.to_owned(), |it| it.for_validator)
}

/// A spelling from [`for_validator`] with its word boundaries as only Rust's linear engine writes
/// them. As lookarounds they need the backtracking one, which gives up on a long text.
#[cfg(feature = "validation")]
pub(super) fn for_linear_engine(spelling: &str) -> String {
    spelling.replace(reader::BOUNDARY, r"(?-u:\b)").replace(reader::NO_BOUNDARY, r"(?-u:\B)")
}
