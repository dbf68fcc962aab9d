//! Which scopes imply which.

use std::collections::{BTreeMap, BTreeSet};

/// For each scope, all that it implies, directly or through others.
#[derive(Default)]
pub(crate) struct Hierarchy(BTreeMap<String, BTreeSet<String>>);

impl Hierarchy {
    pub(crate) fn insert(&mut self, broad: String, narrow: String) {
        let mut implied = self.0.get(&narrow).cloned().unwrap_or_default();
        implied.insert(narrow);
        self.0.entry(broad.clone()).or_default();
        for (scope, covered) in &mut self.0 {
            if *scope == broad || covered.contains(&broad) {
                covered.extend(implied.iter().cloned());
            }
        }
    }

    pub(super) fn covers(&self, held: &str, needed: &str) -> bool {
        held == needed || self.0.get(held).is_some_and(|implied| implied.contains(needed))
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = String> {
        let all: BTreeSet<_> = self.0.keys().chain(self.0.values().flatten()).collect();
        all.into_iter().filter_map(|scope| scope_fault(scope))
    }
}

/// RFC 6749, section 3.3. It is also what makes a scope safe to quote in a header.
pub(crate) fn scope_fault(scope: &str) -> Option<String> {
    let allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    (scope.is_empty() || !scope.bytes().all(allowed)).then(|| {
        format!("`{scope}` is not a scope; write each on its own, in ASCII with no space or quote")
    })
}
