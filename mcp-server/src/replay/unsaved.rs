//! What an attempt's journal has that its record lacks, so that a write costs only as much as that.

use super::{
    journal::{Journal, check_bytes},
    record::CallRecord,
};
use crate::base::{Limits, ToolError, json};

/// The changes to one attempt's journal, and how many of them are in the record.
#[derive(Debug, Default)]
pub(super) struct Unsaved {
    /// How often anything changed other than by a step that finished.
    edits: usize,
    /// The keys of the steps that have finished, in that order.
    finished: Vec<String>,
    saved: Option<SavePoint>,
}

/// How far a journal had come when it was copied to the record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SavePoint {
    edits: usize,
    finished: usize,
    /// The size of the journal's JSON.
    bytes: usize,
}

impl Unsaved {
    pub(super) fn note_edit(&mut self) {
        self.edits += 1;
    }

    pub(super) fn note_step(&mut self, key: &str) {
        self.finished.push(key.to_owned());
    }

    pub(super) fn note_saved(&mut self, point: SavePoint) {
        self.saved = Some(point);
    }

    /// Brings the record's journal up to `journal`. It changes nothing if that is past its limit.
    pub(super) fn copy(
        &self,
        journal: &Journal,
        record: &mut CallRecord,
        limits: &Limits,
    ) -> Result<SavePoint, ToolError> {
        // A record with no lease is a new one, so it lacks everything.
        let saved = self.saved.filter(|saved| saved.edits == self.edits && record.lease.is_some());
        let bytes = if let Some(saved) = saved {
            let steps =
                self.finished[saved.finished..].iter().map(|key| (key, &journal.steps[key]));
            // As a pair a step has two brackets, and in the journal one comma before it.
            let added: usize = steps.clone().map(|step| json::encode(&step).len() - 1).sum();
            let bytes = check_bytes(saved.bytes + added, limits)?;
            record.journal.steps.extend(steps.map(|(key, json)| (key.clone(), json.clone())));
            bytes
        } else {
            let bytes = journal.check_size(limits)?;
            record.gather();
            record.journal = journal.clone();
            bytes
        };
        Ok(SavePoint { edits: self.edits, finished: self.finished.len(), bytes })
    }
}
