//! A limit that all callers share, with a reserve for those who hold little.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
    panic::RefUnwindSafe,
    sync::Arc,
};

use parking_lot::Mutex;

use super::CallerId;
use crate::base::principal::Principal;

/// Counts what callers hold, such as a transport's buffered bytes. Clones share the count.
///
/// Anyone may take from it up to its limit. Past that it has a reserve of a quarter of the limit,
/// for callers who hold little: a 64th of the limit. All anonymous callers count as one.
///
/// ```
/// use mcp_server::{Budget, Principal};
///
/// let bytes = Budget::new(6400, 0);
/// let mut greedy = bytes.share(Some(&Principal::new("ada")));
/// assert!(greedy.grow(6400) && !greedy.grow(1));
/// let mut modest = bytes.share(Some(&Principal::new("bob")));
/// assert!(modest.grow(100) && !modest.grow(1));
/// ```
#[derive(Clone)]
pub struct Budget(Arc<Inner>);

struct Inner {
    limit: usize,
    /// The most that a caller may hold and still use the reserve.
    little: usize,
    reserve: usize,
    held: Mutex<Held>,
}

// No code of a user runs under its lock. An `Outgoing` holds shares, and must stay unwind safe.
impl RefUnwindSafe for Inner {}

#[derive(Default)]
struct Held {
    of_limit: usize,
    of_reserve: usize,
    /// Only callers who hold something are listed.
    by_caller: BTreeMap<CallerId, usize>,
}

/// A part of a [`Budget`], which it gives back when it is dropped.
#[must_use]
pub struct Share {
    budget: Budget,
    caller: CallerId,
    of_limit: usize,
    of_reserve: usize,
}

enum Source {
    Limit,
    Reserve,
}

impl Budget {
    /// A budget in which `least` counts as little even if a 64th of `limit` is less. The reserve
    /// then has room for two such callers. One caller alone never grows past `limit`.
    pub fn new(limit: usize, least: usize) -> Self {
        let little = (limit / 64).max(least).min(limit);
        let reserve = (limit / 4).max(little.saturating_mul(2));
        Self(Arc::new(Inner { limit, little, reserve, held: Mutex::default() }))
    }

    /// An empty share for this caller.
    pub fn share(&self, caller: Option<&Principal>) -> Share {
        self.share_of(CallerId::of(caller))
    }

    /// Whether this caller's share could grow at all.
    pub fn has_room_for(&self, caller: Option<&Principal>) -> bool {
        self.has_room(CallerId::of(caller))
    }

    pub(super) fn has_room(&self, caller: CallerId) -> bool {
        let held = self.0.held.lock();
        self.0.source(&held, held.by(caller), 1).is_some()
    }

    pub(super) fn share_of(&self, caller: CallerId) -> Share {
        Share { budget: self.clone(), caller, of_limit: 0, of_reserve: 0 }
    }

    #[cfg(feature = "otel")]
    pub(super) fn held(&self) -> usize {
        let held = self.0.held.lock();
        held.of_limit + held.of_reserve
    }

    /// Its limit, without the reserve.
    pub fn limit(&self) -> usize {
        self.0.limit
    }
}

impl Held {
    fn by(&self, caller: CallerId) -> usize {
        self.by_caller.get(&caller).copied().unwrap_or(0)
    }
}

impl Inner {
    /// Where there is room for `amount` more, for a caller who has `own`.
    fn source(&self, held: &Held, own: usize, amount: usize) -> Option<Source> {
        let fits = |used: usize, limit: usize| used.saturating_add(amount) <= limit;
        if fits(held.of_limit, self.limit) && fits(own, self.limit) {
            return Some(Source::Limit);
        }
        (fits(own, self.little) && fits(held.of_reserve, self.reserve)).then_some(Source::Reserve)
    }
}

impl Share {
    /// Takes `amount` more, or gives false if there is no room for it.
    #[must_use]
    pub fn grow(&mut self, amount: usize) -> bool {
        self.take(amount, |budget, held, own| budget.source(held, own, amount))
    }

    /// Like [`grow`](Self::grow), for what exists already and would be lost if it were refused,
    /// such as a reply. That may pass the limit, until the caller holds the whole limit or all
    /// callers together hold twice as much.
    #[must_use]
    pub(crate) fn overdraw(&mut self, amount: usize) -> bool {
        self.take(amount, |budget, held, own| {
            let may_pass = own < budget.limit && held.of_limit / 2 < budget.limit;
            budget.source(held, own, amount).or(may_pass.then_some(Source::Limit))
        })
    }

    fn take(
        &mut self,
        amount: usize,
        source: impl FnOnce(&Inner, &Held, usize) -> Option<Source>,
    ) -> bool {
        if amount == 0 {
            return true;
        }
        let budget = &*self.budget.0;
        let held = &mut *budget.held.lock();
        let own = held.by(self.caller);
        let (mine, all) = match source(budget, held, own) {
            Some(Source::Limit) => (&mut self.of_limit, &mut held.of_limit),
            Some(Source::Reserve) => (&mut self.of_reserve, &mut held.of_reserve),
            None => return false,
        };
        (*mine, *all) = (*mine + amount, *all + amount);
        held.by_caller.insert(self.caller, own + amount);
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut held = self.budget.0.held.lock();
        held.of_limit -= self.of_limit;
        held.of_reserve -= self.of_reserve;
        if let Entry::Occupied(mut own) = held.by_caller.entry(self.caller) {
            *own.get_mut() -= self.of_limit + self.of_reserve;
            if *own.get() == 0 {
                own.remove();
            }
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("limit", &self.0.limit).finish_non_exhaustive()
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Share").field(&(self.of_limit + self.of_reserve)).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{Budget, Principal};

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 300,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_one_caller_does_to_a_budget_another_gets_a_little(
            changes in prop::collection::vec((0..3_u8, 0..3000_usize), 0..40),
        ) {
            let (budget, [ada, bob]) = (Budget::new(6400, 0), ["ada", "bob"].map(Principal::new));
            let mut held = Vec::new();
            for (change, amount) in changes {
                let mut share = budget.share(Some(&ada));
                match change {
                    0 if share.grow(amount) => held.push((share, amount)),
                    1 if share.overdraw(amount) => held.push((share, amount)),
                    2 if !held.is_empty() => _ = held.remove(amount % held.len()),
                    _ => {}
                }
                prop_assert!(held.iter().map(|(_, amount)| amount).sum::<usize>() < 6400 + 3000);
                prop_assert!(budget.share(Some(&bob)).grow(100));
            }
            drop(held);
            let mut all = budget.share(Some(&ada));
            prop_assert!(all.grow(6400) && !budget.has_room_for(Some(&ada)));
        }
    }
}
