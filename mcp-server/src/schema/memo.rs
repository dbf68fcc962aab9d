//! Remembers what a walk found for a value at the target of a reference.
//!
//! Without that, nested unions would take exponential time. But remembering everything would take
//! memory for each item of a list times each branch of its union. So a finding is kept only if it
//! took some work, and the others are found again.

use std::{collections::HashMap, ptr};

use serde_json::Value;

use super::rules::NodeId;

/// How many steps a finding must have taken to be kept.
const STEPS_WORTH_KEEPING: usize = 64;

/// Findings by node and by the value's address.
#[derive(Default)]
pub(super) struct Memo<T> {
    known: HashMap<(NodeId, *const Value), T>,
    /// The steps of the walk so far, without those that led to a kept finding.
    steps: usize,
}

impl<T: Clone + Default> Memo<T> {
    /// Notes that the walk looks at a value, and at its members or text.
    pub(super) fn step(&mut self, value: &Value) {
        self.steps += 1 + match value {
            Value::Object(fields) => fields.len(),
            Value::String(text) => text.len() / 16,
            _ => 0,
        };
    }

    /// What `find` gives for `walk`, whose memo is `own`, unless that is known already.
    pub(super) fn recall<W>(
        walk: &mut W,
        own: fn(&mut W) -> &mut Self,
        (id, value): (NodeId, &Value),
        find: impl FnOnce(&mut W) -> T,
    ) -> T {
        let (key, memo) = ((id, ptr::from_ref(value)), own(walk));
        if let Some(found) = memo.known.get(&key) {
            return found.clone();
        }
        // A reference that leads back to itself finds this default, which ends the recursion.
        memo.known.insert(key, T::default());
        let before = memo.steps;
        let (found, memo) = (find(walk), own(walk));
        if memo.steps - before < STEPS_WORTH_KEEPING {
            memo.known.remove(&key);
        } else {
            memo.known.insert(key, found.clone());
            memo.steps = before;
        }
        found
    }
}
