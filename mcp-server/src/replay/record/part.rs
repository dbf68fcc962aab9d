//! Parts: what a lease's holder has moved out of a large record, so as not to write it again with
//! each step and each renewal.
//!
//! A part is a record of its own, which never changes. It names the part before it, and the lease
//! names the last. Only a leased record has parts: whoever frees the lease or takes it over first
//! *gathers* them, which makes the record whole again.

use std::{collections::BTreeMap, mem, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{CallRecord, Effect};
use crate::{base::json, replay::journal::AskedQuestion};

/// Roughly what JSON spends around one step or effect.
const ITEM_OVERHEAD: usize = 16;

/// The names of its fields are part of the stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) id: String,
    pub(crate) previous: Option<String>,
    /// Milliseconds on the store's clock.
    pub(crate) written: u64,
    entries: BTreeMap<String, AskedQuestion>,
    steps: BTreeMap<String, String>,
    /// Only effects that have happened. A claim stays in the record, where its outcome replaces it.
    effects: BTreeMap<String, Effect>,
    /// A task's arguments and `_meta`, which are in the first part.
    request: Option<(Option<String>, String)>,
}

/// A part never changes, so its id stands for all of it.
impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// All of a record's parts, oldest first.
pub(crate) type Parts = Arc<Vec<Arc<Part>>>;

impl CallRecord {
    /// The id of its last part, if it has parts and they are not in `parts` yet.
    pub(crate) fn unread_part(&self) -> Option<&str> {
        self.lease.as_ref()?.last_part.as_deref().filter(|_| self.parts.is_empty())
    }

    /// About how many bytes [`with_new_part`](Self::with_new_part) would move. The record of a
    /// business key stays whole, since other calls read its effect while it is leased.
    pub(crate) fn movable_bytes(&self) -> usize {
        if self.has_ended_task() || self.arguments.is_some() {
            return 0;
        }
        let values = self.effects.iter().filter_map(|(key, effect)| Some((key, effect.value()?)));
        let items = self.journal.steps.iter().chain(values);
        let request = self.task.iter().flat_map(|task| task.arguments.iter().chain([&task.meta]));
        items.map(|(key, json)| key.len() + json.len() + ITEM_OVERHEAD).sum::<usize>()
            + request.map(String::len).sum::<usize>()
            + json::encode(&self.journal.entries).len()
    }

    /// The same record with all that can be moved in a new part, and that part. `None` if it has no
    /// lease.
    pub(crate) fn with_new_part(&self, id: String, now: u64) -> Option<(Self, Arc<Part>)> {
        let mut record = self.clone();
        let previous = record.lease.as_mut()?.last_part.replace(id.clone());
        let task = record.task.as_mut().filter(|_| previous.is_none());
        let part = Arc::new(Part {
            id,
            previous,
            written: now,
            entries: mem::take(&mut record.journal.entries),
            steps: mem::take(&mut record.journal.steps),
            effects: record.effects.extract_if(.., |_, effect| effect.value().is_some()).collect(),
            request: task.map(|task| (task.arguments.take(), mem::take(&mut task.meta))),
        });
        Arc::make_mut(&mut record.parts).push(part.clone());
        Some((record, part))
    }

    /// The effect under this key, if a part has it.
    pub(super) fn moved_effect(&self, key: &str) -> Option<&Effect> {
        self.parts.iter().find_map(|part| part.effects.get(key))
    }

    /// Moves what its parts hold back into it. A task that has ended needs none of that.
    ///
    /// # Panics
    ///
    /// If parts that it needs have not been read, since going on could repeat their effects.
    pub(crate) fn gather(&mut self) {
        assert!(self.unread_part().is_none() || self.has_ended_task(), "the parts were not read");
        let parts = self.forget_parts();
        if self.has_ended_task() {
            return;
        }
        // What a later part has under a key wins, and so does what the record has.
        for part in parts.iter().rev() {
            add_missing(&mut self.journal.entries, &part.entries);
            add_missing(&mut self.journal.steps, &part.steps);
            add_missing(&mut self.effects, &part.effects);
            if let (Some(task), Some(request)) = (&mut self.task, &part.request) {
                (task.arguments, task.meta) = request.clone();
            }
        }
    }

    pub(super) fn forget_parts(&mut self) -> Parts {
        self.lease.iter_mut().for_each(|lease| lease.last_part = None);
        mem::take(&mut self.parts)
    }
}

fn add_missing<V: Clone>(to: &mut BTreeMap<String, V>, from: &BTreeMap<String, V>) {
    for (key, value) in from {
        to.entry(key.clone()).or_insert_with(|| value.clone());
    }
}
