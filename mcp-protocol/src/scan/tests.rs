//! Holds the cursor and the writing of strings to what serde_json does.

use proptest::{prelude::*, test_runner::RngSeed};
use serde::de::IgnoredAny;

use super::{Cursor, special::plain_until, write_string};

const PIECES: &[&str] = &[
    "{", "}", "[", "]", ":", ",", "\"", "\\", " ", "\n", "\0", "\u{1f}", "0", "1", "-", "+", ".",
    "e", "E", "u", "d83d", "00E9", "n", "null", "true", "fals", "é", "!#", "\"a\":", "\"a\"",
    "12345678",
];
const SAMPLE: &str = r#" {"a key\n": [0, -1.5e+3, true, false, null, {}, []], "é\ud83d\ude00/": "long enough, \"with escapes\", to need a second block of bytes \\ and then a tail"} "#;

fn walks(text: &str) -> bool {
    let mut cursor = Cursor::new(text, 128);
    cursor.skip().and_then(|()| cursor.end()).is_ok()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_accepts_exactly_what_serde_json_does(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..5),
        (from, length) in (0..SAMPLE.len(), 0..4_usize),
    ) {
        let (pieces, mut edited) = (pieces.concat(), SAMPLE.to_owned());
        let [from, to] = [from, from + length].map(|at| SAMPLE.floor_char_boundary(at));
        edited.replace_range(from..to, &pieces);
        for text in [pieces, edited] {
            prop_assert_eq!(walks(&text), serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{}", text);
        }
    }

    #[test]
    fn a_string_is_written_as_serde_json_writes_it(text in "[\\x00-\\x7f\"\\\\é😀]{0,300}") {
        let mut written = Vec::new();
        write_string(&mut written, &text);
        prop_assert_eq!(&written, &serde_json::to_vec(&text).unwrap());
        let followed = String::from_utf8(written).unwrap() + r#", "next""#;
        let quoted = Cursor::new(&followed, 0).unchecked_string().unwrap();
        prop_assert_eq!(quoted.text().unwrap(), text);
    }
}

#[test]
fn every_byte_is_found_at_every_place() {
    for (byte, at) in (0..=255).flat_map(|byte| (0..20).map(move |at| (byte, at))) {
        let mut bytes = [b'#'; 20];
        bytes[at] = byte;
        let is_special = byte < 0x20 || b"\"\\".contains(&byte);
        assert_eq!(plain_until(&bytes, 0), if is_special { at } else { 20 }, "{byte} at {at}");
    }
}

#[test]
fn a_string_may_be_all_escapes() {
    let (text, mut written) = ("\u{1}".repeat(500), Vec::new());
    write_string(&mut written, &text);
    assert_eq!(written, serde_json::to_vec(&text).unwrap());
}

#[test]
fn only_small_integers_have_a_value() {
    let value = |text| Cursor::new(text, 0).small_integer();
    assert_eq!(
        [value("0"), value("-12"), value("999999999999999999")].map(Option::unwrap),
        [0, -12, 999_999_999_999_999_999]
    );
    assert_eq!(["-0", "01", "1.0", "1e2", "9999999999999999999"].map(value), [None; 5]);
}
