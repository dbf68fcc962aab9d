//! A position in a pattern, and the results of reading from it. `reader` and `characters` share
//! these.

/// Why a pattern cannot be relied on as it is written.
pub(in crate::schema) type PatternObjection = &'static str;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    /// What JavaScript's `u` mode accepts, as of Node 22.
    Strict,
    /// Also what other engines accept, if it has one meaning and `u` mode can express that.
    Lenient,
}

/// A pattern, or a part of one, spelt once for JavaScript clients and once for the validator.
#[derive(Default)]
pub(super) struct Spelling {
    pub(super) for_clients: String,
    pub(super) for_validator: String,
}

impl Spelling {
    pub(super) fn new(for_clients: impl Into<String>, for_validator: impl Into<String>) -> Self {
        Self { for_clients: for_clients.into(), for_validator: for_validator.into() }
    }

    pub(super) fn same(text: &str) -> Self {
        Self::new(text, text)
    }

    pub(super) fn push(&mut self, part: &Self) {
        self.for_clients += &part.for_clients;
        self.for_validator += &part.for_validator;
    }
}

/// The unread part of a pattern, and the syntax that it is read in.
pub(super) struct PatternCursor<'a> {
    pub(super) rest: &'a str,
    pub(super) syntax: Syntax,
}

impl<'a> PatternCursor<'a> {
    /// Skips `text` if it comes next, and returns whether it did.
    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    /// Skips past the next `end`, and returns the text before it.
    pub(super) fn until(&mut self, end: char) -> Result<&'a str, PatternObjection> {
        let text;
        (text, self.rest) = self.rest.split_once(end).ok_or("a name or number is not closed")?;
        Ok(text)
    }

    /// Marks syntax that only other engines accept: it is an error unless the syntax is lenient.
    pub(super) fn tolerate(&self, objection: PatternObjection) -> Result<(), PatternObjection> {
        if self.syntax == Syntax::Lenient { Ok(()) } else { Err(objection) }
    }
}
