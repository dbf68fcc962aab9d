use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::replay::{CallRecord, ClaimOutcome, Effect, ReleaseReason};

const LEASE: Duration = Duration::from_secs(10);

fn outcome(claim: &str, value: Option<&str>) -> ClaimOutcome {
    let effect = value.map(|json| Effect::Done(json.into()));
    ClaimOutcome { key: "charge".into(), claim: claim.into(), effect }
}

fn success() -> ReleaseReason {
    ReleaseReason::RequestEnded { journal: Journal::default(), result: Some("{}".into()) }
}

#[test]
fn a_claim_that_never_ends_keeps_every_other_out() {
    let mut record = CallRecord::default();
    assert_eq!(record.claim("charge", "first"), None);
    assert_eq!(record.claim("charge", "second"), Some(Effect::Claimed("first".into())));
    record.end_claim(&outcome("second", None));
    assert_eq!(record.claim("charge", "third"), Some(Effect::Claimed("first".into())));
}

#[test]
fn a_finished_effect_is_a_step_of_the_journal_and_a_failed_one_is_free() {
    let mut record = CallRecord::default();
    record.claim("charge", "first");
    record.end_claim(&outcome("first", None));
    assert_eq!(record.claim("charge", "second"), None);
    record.end_claim(&outcome("second", Some("7")));
    let mut attempt = Attempt::of(record.journal_with_effects());
    assert_eq!(attempt.begin_step("charge").unwrap().as_deref(), Some("7"));
}

#[test]
fn a_lease_lapses_but_stays_its_holders_until_it_is_taken() {
    let mut record = CallRecord::default();
    record.lease_to("a", 1_000, LEASE);
    assert!(record.is_leased(10_999) && !record.is_leased(11_000));
    record.release("a", success(), 20_000);
    assert_eq!((record.lease, record.result.as_deref()), (None, Some("{}")));
}

#[test]
fn a_replaced_holder_records_its_effect_and_nothing_else() {
    let mut record = CallRecord::default();
    record.lease_to("a", 0, LEASE);
    record.claim("charge", "of a");
    record.lease_to("b", 20_000, LEASE);
    record.end_claim(&outcome("of a", Some("7")));
    record.release("a", success(), 21_000);
    assert!(record.is_held_by("b") && record.result.is_none());
    assert_eq!(record.effects["charge"], Effect::Done("7".into()));
}

/// Makes one of the changes that the attempt `who` can make. Gives whether it won the claim.
fn apply(record: &mut CallRecord, change: u8, who: &str) -> bool {
    match change {
        0 => return record.claim("charge", who).is_none(),
        1 => record.end_claim(&outcome(who, Some(who))),
        2 => record.end_claim(&outcome(who, None)),
        3 => record.lease_to(who, 0, LEASE),
        _ => record.release(who, success(), 0),
    }
    false
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_change_can_be_repeated_and_none_undoes_an_effect(
        changes in prop::collection::vec((0..5_u8, prop::sample::select(&["a", "b", "c"][..])), 0..24),
    ) {
        let mut record = CallRecord::default();
        for (change, who) in changes {
            let done = record.effects.get("charge").filter(|it| matches!(it, Effect::Done(_))).cloned();
            let won = apply(&mut record, change, who);
            let once = record.clone();
            prop_assert_eq!(apply(&mut record, change, who), won);
            prop_assert_eq!(&record, &once);
            if let Some(done) = done {
                prop_assert!(!won);
                prop_assert_eq!(&record.effects["charge"], &done);
            }
        }
    }
}
