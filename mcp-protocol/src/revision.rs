//! The protocol's revisions.

use std::fmt;

/// A revision of the protocol. Later revisions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Revision {
    /// The first revision.
    V2024_11_05,
    /// Adds audio, tool annotations and batches.
    V2025_03_26,
    /// Adds structured results, resource links and forms. Drops batches.
    V2025_06_18,
    /// Adds icons, URL questions and tools in sampling. The last revision with a handshake.
    V2025_11_25,
    /// Drops the handshake: each request describes its client, and questions travel in results.
    V2026_07_28,
}

impl Revision {
    /// The newest revision that this version knows. A later version may name a newer one.
    pub const LATEST: Self = Self::V2026_07_28;

    /// Every revision, newest first.
    pub const ALL: &'static [Self] = &[
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    /// The revision with this date, if there is one.
    pub fn parse(date: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|revision| revision.as_str() == date)
    }

    /// The date that names the revision on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether its clients begin with `initialize`.
    pub fn has_handshake(self) -> bool {
        self < Self::V2026_07_28
    }

    /// Whether its clients may send an array of messages.
    pub fn has_batches(self) -> bool {
        self == Self::V2025_03_26
    }

    /// Whether a server can ask the user to fill in a form.
    pub fn has_forms(self) -> bool {
        self >= Self::V2025_06_18
    }

    /// Whether a form can have a field with several choices ticked.
    pub fn has_multi_select(self) -> bool {
        self >= Self::V2025_11_25
    }

    /// Whether a server can ask the user to open a page. A question then names its `mode`.
    pub fn has_url_questions(self) -> bool {
        self >= Self::V2025_11_25
    }

    /// Whether a sampling request can offer tools to the model.
    pub fn has_sampling_tools(self) -> bool {
        self >= Self::V2025_11_25
    }

    /// Whether it can use the Tasks extension. The experimental tasks of 2025-11-25 do not count.
    pub fn has_tasks(self) -> bool {
        self >= Self::V2026_07_28
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
