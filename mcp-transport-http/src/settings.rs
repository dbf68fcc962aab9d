//! The checks on settings that the HTTP builder and the OAuth builder share.

use std::io;

/// Accepts only a path that is served exactly as it is written. axum would read some other
/// characters as a pattern, and a client would percent-encode the rest.
pub(crate) fn check_path(path: &str) -> Result<(), String> {
    if path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~@".contains(c)) {
        return Ok(());
    }
    let advice = "write it like `/api/mcp`, in letters, digits and `-._~@`";
    Err(format!("`{path}` is not a plain path; {advice}"))
}

pub(crate) fn invalid_setting(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
