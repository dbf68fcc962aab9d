//! Frozen texts, with the members of a record that no stored sample depends on. Never change one.

use crate::replay::record::{CallRecord, ClaimNote, Effect, Part};

#[test]
fn a_record_of_format_1_keeps_its_idempotency_id_and_an_unrecorded_effect() {
    let text = r#"{"lease":null,"journal":{"id":"a","idempotency_id":"b","store":null,"round":0,"entries":{},"steps":{},"is_unproven":false,"has_effect":true},"effects":{"charge":"Unrecorded"},"result":null,"arguments":null,"task":null}"#;
    let record: CallRecord = serde_json::from_str(text).unwrap();
    assert_eq!(record.journal.idempotency_id.as_deref(), Some("b"));
    assert_eq!(record.effects["charge"], Effect::Unrecorded);
}

#[test]
fn a_part_of_format_1_names_the_one_before() {
    let text = r#"{"id":"b","previous":"a","written":1,"entries":{},"steps":{},"effects":{},"request":null}"#;
    assert_eq!(serde_json::from_str::<Part>(text).unwrap().previous.as_deref(), Some("a"));
}

#[test]
fn a_claim_of_format_2_keeps_its_holder_and_whether_it_is_a_doubt() {
    let running = r#"2 {"id":"a","holder":"b","tool":"t","caller":null,"business_key":null,"idempotency_key":"c","value_type":"usize","began":1}"#;
    let doubt = r#"2 {"id":"a","holder":null,"tool":"t","caller":null,"business_key":null,"idempotency_key":"c","value_type":"usize","began":1,"is_doubt":true}"#;
    assert_eq!(ClaimNote::from_text(running).unwrap().holder.as_deref(), Some("b"));
    assert!(ClaimNote::from_text(doubt).unwrap().is_doubt);
}
