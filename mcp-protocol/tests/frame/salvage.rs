//! What the two ends of an unreadable message say of it.

use mcp_protocol::frame::{Message, Salvaged};
use proptest::{collection::vec, prelude::*};

use crate::{config, generate, read_message};

/// How many bytes `from_ends` looks at, at each end.
const WINDOW: usize = 1024;

/// Salvages `text` with each `PAD` in it replaced by a string that is longer than both windows.
fn salvage(text: &str) -> Salvaged {
    let text = text.replace("PAD", &format!("\"{}\"", "é".repeat(2 * WINDOW)));
    Salvaged::from_ends(text.as_bytes(), text.as_bytes())
}

#[test]
fn an_id_is_found_at_either_end() {
    for text in [
        r#"{"jsonrpc":"2.0","id":7,"method":"m","params":PAD}"#,
        r#"{"method":"m","params":PAD,"jsonrpc":"2.0","id":7}"#,
        r#"{"method":"m","params":PAD, "id" : 7 ,"other":{"id":8}} "#,
        "\u{feff} {\"id\":7,\"params\":PAD}",
        r#"{"id":7,"method":"m","params":{broken"#,
        r#"{"method":"m","params":broken,"id":7}"#,
    ] {
        assert_eq!(salvage(text), Salvaged::Request(Some(7.into())), "{text}");
    }
    assert_eq!(salvage(r#"{"params":PAD,"id":"a"}"#), Salvaged::Request(Some("a".into())));
}

#[test]
fn white_space_that_a_whole_frame_may_have_hides_no_id() {
    for space in [" ", "\t", "\r\n", "\x0c"] {
        for text in [r#"{"id":7,"params":PAD}"#, r#"{"params":PAD,"id":7}"#] {
            let text = format!("{space}{text}{space}");
            assert_eq!(salvage(&text), Salvaged::Request(Some(7.into())), "{text:?}");
        }
    }
}

#[test]
fn no_other_value_is_taken_for_the_id() {
    for text in [
        r#"{"method":"m","params":{"id":7,"a":PAD}}"#,
        r#"{"method":"m","params":{"a":PAD,"id":7}}"#,
        r#"{"method":"m","params":PAD,"other":"\"id\":7}"}"#,
        r#"{"method":"m","params":PAD,"id":7,"other":PAD}"#,
        r#"{"id":1.5,"method":"m","params":PAD}"#,
        r#"[{"method":"m","params":PAD,"id":7}]"#,
        "not JSON",
        "",
    ] {
        assert_eq!(salvage(text), Salvaged::Request(None), "{text}");
    }
}

#[test]
fn a_key_that_only_ends_like_the_id_is_not_taken_for_it() {
    assert_eq!(salvage(r#"{"params":PAD,"a\"id":8}"#), Salvaged::Request(None));
    assert_eq!(salvage(r#"{"params":PAD,"id":7,"a\"id":8}"#), Salvaged::Request(Some(7.into())));
}

#[test]
fn a_number_that_the_window_cuts_is_not_taken_for_the_id() {
    // The window ends after `kept` of the id's five digits.
    for kept in 1..=5 {
        let space = " ".repeat(WINDOW - r#"{"id":"#.len() - kept);
        let text = format!(r#"{{{space}"id":12345,"params":PAD}}"#);
        assert_eq!(salvage(&text), Salvaged::Request(None), "{kept}");
    }
}

#[test]
fn a_response_is_known_even_if_its_outcome_is_cut() {
    assert_eq!(salvage(r#"{"id":7,"result":PAD}"#), Salvaged::Response(Some(7.into())));
    assert_eq!(salvage(r#"{"error":PAD,"id":7}"#), Salvaged::Response(Some(7.into())));
    assert_eq!(salvage(r#"{"result":PAD}"#), Salvaged::Response(None));
}

#[test]
fn an_outcomes_key_with_no_colon_makes_no_response() {
    for text in [r#"{"id":7,"error"}"#, r#"{"id":7,"result" 5}"#] {
        assert_eq!(salvage(text), Salvaged::Request(Some(7.into())), "{text}");
    }
}

#[test]
fn a_notification_needs_its_prefix_and_no_id() {
    assert_eq!(salvage(r#"{"method":"notifications/a","params":PAD}"#), Salvaged::Notification);
    assert_eq!(salvage(r#"{"method":"tools/call","params":PAD}"#), Salvaged::Request(None));
    assert_eq!(
        salvage(r#"{"method":"notifications/a","params":PAD,"id":7}"#),
        Salvaged::Request(Some(7.into()))
    );
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_short_message_is_salvaged_as_it_is_read(text in generate::message()) {
        prop_assume!(text.len() <= WINDOW);
        let expected = match read_message(&text) {
            Ok(Message::Request { id, .. }) => Salvaged::Request(Some(id)),
            Ok(Message::Response { id, .. }) => Salvaged::Response(id),
            _ => return Ok(()),
        };
        prop_assert_eq!(Salvaged::from_ends(text.as_bytes(), text.as_bytes()), expected);
    }

    #[test]
    fn a_cut_message_never_gives_a_wrong_id_from_its_start(text in generate::message()) {
        let Ok(Message::Request { id, .. }) = read_message(&text) else { return Ok(()) };
        for cut in 0..text.len() {
            if let Salvaged::Request(Some(found)) | Salvaged::Response(Some(found)) =
                Salvaged::from_ends(&text.as_bytes()[..cut], b"")
            {
                prop_assert_eq!(&found, &id);
            }
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_do_not_hide_the_id(noise in vec(0x80..=0xff_u8, 1..2000)) {
        let first = [br#"{"id":7,"params":""#, &noise[..], br#""}"#].concat();
        let last = [br#"{"params":""#, &noise[..], br#"","id":7}"#].concat();
        for bytes in [first, last] {
            prop_assert_eq!(Salvaged::from_ends(&bytes, &bytes), Salvaged::Request(Some(7.into())));
        }
    }
}
