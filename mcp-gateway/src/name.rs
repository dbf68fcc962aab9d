//! The rule for an upstream's name.

use std::{error::Error, fmt};

/// An upstream's name is empty, or has more than ASCII letters, digits, `_` and `-`.
#[derive(Clone, PartialEq, Eq)]
pub struct InvalidName(String);

/// The name is part of a key in a call's journal, where a `/` ends it.
pub(crate) fn check(name: &str) -> Result<(), InvalidName> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_allowed) {
        return Err(InvalidName(name.into()));
    }
    Ok(())
}

impl fmt::Display for InvalidName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the upstream {:?}: its name must be ASCII letters, digits, `_` and `-`", self.0)
    }
}

/// The same as `Display`, because this is what `main` prints when it returns the error.
impl fmt::Debug for InvalidName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for InvalidName {}
