//! A fault in a host's file.

use std::{fmt, path::Path};

use crate::Error;

/// A fault in a [`Config`](super::Config). It names the file and the cause, and quotes no value.
///
/// It converts to an [`Error`] of the kind [`Invalid`](crate::ErrorKind::Invalid).
#[derive(Clone)]
pub struct ConfigError(String);

impl ConfigError {
    pub(super) fn new(file: &Path, cause: impl fmt::Display) -> Self {
        Self(format!("{}: {cause}", file.display()))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, because this is what `main` prints when it returns the error.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::invalid(error)
    }
}
