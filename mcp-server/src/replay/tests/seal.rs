use std::time::Duration;

use super::*;
use crate::{
    base::token,
    replay::{SealedState, SealingKey, Unopened},
};

const NOW: Duration = Duration::from_secs(1_800_000_000);
const LIFE: Duration = Duration::from_secs(900);

fn key(byte: u8) -> SealingKey {
    SealingKey::new([byte; 32])
}

fn sealed(journal: &Journal) -> String {
    SealedState::seal(journal, (7, &key(1)), b"this call", NOW, LIFE).to_text()
}

#[test]
fn state_opens_with_its_key_for_its_call_and_in_its_time() {
    let journal = asked();
    let state = SealedState::from_text(&sealed(&journal)).unwrap();
    assert_eq!(state.period(), 7);
    assert_eq!(state.open::<Journal>(&[key(2), key(1)], b"this call", NOW), Ok(journal));
    assert_eq!(state.open::<Journal>(&[key(2)], b"this call", NOW), Err(Unopened::Foreign));
    assert_eq!(state.open::<Journal>(&[key(1)], b"another call", NOW), Err(Unopened::Foreign));
    assert_eq!(state.open::<Journal>(&[key(1)], b"this call", NOW + LIFE), Err(Unopened::Expired));
}

#[test]
fn state_with_any_byte_changed_or_cut_off_does_not_open() {
    let bytes = token::from_text(&sealed(&Journal::default())).unwrap();
    let opens = |bytes: &[u8]| {
        let state = SealedState::from_text(&token::to_text(bytes));
        state.is_some_and(|state| state.open::<Journal>(&[key(1)], b"this call", NOW).is_ok())
    };
    assert!(opens(&bytes));
    for at in 0..bytes.len() {
        let mut altered = bytes.clone();
        altered[at] ^= 1;
        assert!(!opens(&altered) && !opens(&bytes[..at]), "at byte {at}");
    }
}
