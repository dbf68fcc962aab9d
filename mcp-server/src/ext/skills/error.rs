//! What is wrong with a set of skills.

use std::fmt::{self, Display};

/// Why skills could not be loaded. It lists every fault found, each with its file.
#[derive(Clone, PartialEq, Eq)]
pub struct SkillError(Vec<String>);

impl SkillError {
    pub(super) fn new(place: impl Display, problem: impl Display) -> Self {
        Self(vec![format!("{place}: {problem}")])
    }

    /// All of these as one, unless there are none. A file inside two skills is reported once.
    pub(super) fn check(errors: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let mut seen = std::collections::HashSet::new();
        let mut faults: Vec<_> = errors.into_iter().flat_map(|error| error.0).collect();
        faults.retain(|fault| seen.insert(fault.clone()));
        if faults.is_empty() { Ok(()) } else { Err(Self(faults)) }
    }

    pub(super) fn faults(&self) -> &[String] {
        &self.0
    }
}

impl Display for SkillError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.faults() {
            [only] => f.write_str(only),
            all => write!(f, "{} faults:\n- {}", all.len(), all.join("\n- ")),
        }
    }
}

/// The same as `Display`, because this is what `main` prints when it returns the error.
impl fmt::Debug for SkillError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for SkillError {}
