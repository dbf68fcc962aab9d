//! What can be wrong with a schema itself.

use std::fmt;

/// What is wrong with a schema. Each fault is shown with its place, as in `at /type: ...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaError {
    pub(super) faults: Vec<String>,
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.faults.join("; "))
    }
}

impl std::error::Error for SchemaError {}

/// One thing that is wrong with a schema. Each `at` is a JSON Pointer into the schema.
#[derive(Debug)]
pub(super) enum SchemaFault {
    /// The schema is malformed here, or has something that Keel or its clients cannot use.
    Invalid { at: String, problem: String },
    /// The rule here cannot be enforced, because the `validation` feature is off.
    NeedsValidation { at: String },
    /// A struct has a field of this name, and also flattens a struct that has one.
    RepeatedField(String),
}

impl SchemaFault {
    pub(super) fn invalid(at: &str, problem: impl fmt::Display) -> Self {
        Self::Invalid { at: at.to_owned(), problem: problem.to_string() }
    }

    /// Where in the schema the fault is, if it has one place. The root is `""`.
    pub(super) fn pointer(&self) -> Option<&str> {
        match self {
            Self::Invalid { at, .. } | Self::NeedsValidation { at } => Some(at),
            Self::RepeatedField(_) => None,
        }
    }

    pub(super) fn needs_validation(&self) -> bool {
        matches!(self, Self::NeedsValidation { .. })
    }
}

impl fmt::Display for SchemaFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pointer) = self.pointer() {
            write!(f, "at {}: ", if pointer.is_empty() { "/" } else { pointer })?;
        }
        match self {
            Self::Invalid { problem, .. } => f.write_str(problem),
            Self::NeedsValidation { .. } => f.write_str(
                "enforcing this needs the `validation` feature of keel-mcp-server; turn it on, or \
                 remove the rule",
            ),
            Self::RepeatedField(name) => {
                write!(f, "has `{name}` twice, once from a flattened struct; rename one of the two")
            }
        }
    }
}

/// Fails with the message of each fault, if there is any. The messages are sorted, so that their
/// order does not depend on serde_json's `preserve_order` feature.
pub(super) fn fail_if_any(faults: &[SchemaFault]) -> Result<(), Vec<String>> {
    let mut messages: Vec<_> = faults.iter().map(SchemaFault::to_string).collect();
    messages.sort();
    if messages.is_empty() { Ok(()) } else { Err(messages) }
}
