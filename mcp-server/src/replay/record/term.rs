//! A lease as a record holds it.

use serde::{Deserialize, Serialize};

/// Begins the `holder` of a lease in version 2. That of version 1 is only a random id.
const VERSION_2: &str = "2";

/// Who holds a record's lease, and until when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredTerm", into = "StoredTerm")]
pub(crate) struct LeaseTerm {
    pub(super) holder: String,
    /// Milliseconds on the store's clock.
    pub(super) until: u64,
    /// It has lapsed, and was extended once to give its holder a last chance.
    pub(super) is_doubted: bool,
    /// The id of the record's newest [part](super::part), if it has any.
    pub(super) last_part: Option<String>,
}

/// The stored form. It has version 1 unless the record has parts.
///
/// A replica that knows only version 1 must still show and cancel a task that has parts, but must
/// not run it, since it would miss the effects in them. So version 2 has the same fields, and looks
/// to such a replica like a lease that never lapses. The true values are in `holder`, because that
/// replica would drop any new field when it writes the record.
#[derive(Serialize, Deserialize)]
struct StoredTerm {
    holder: String,
    until: u64,
    is_doubted: bool,
}

impl From<LeaseTerm> for StoredTerm {
    fn from(LeaseTerm { holder, until, is_doubted, last_part }: LeaseTerm) -> Self {
        let Some(part) = last_part else { return Self { holder, until, is_doubted } };
        Self { holder: format!("{VERSION_2} {holder} {until} {part}"), until: u64::MAX, is_doubted }
    }
}

impl TryFrom<StoredTerm> for LeaseTerm {
    type Error = &'static str;

    fn try_from(StoredTerm { holder, until, is_doubted }: StoredTerm) -> Result<Self, Self::Error> {
        let (holder, until, last_part) = match holder.split(' ').collect::<Vec<_>>()[..] {
            [holder] => (holder, until, None),
            [VERSION_2, holder, until, part] if let Ok(until) = until.parse() => {
                (holder, until, Some(part.to_owned()))
            }
            _ => return Err("a lease has a format that this version cannot read"),
        };
        Ok(Self { holder: holder.to_owned(), until, is_doubted, last_part })
    }
}
