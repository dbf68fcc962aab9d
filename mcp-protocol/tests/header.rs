//! The codec of the routing headers.

use mcp_protocol::header::{decode, encode, param};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

#[test]
fn plain_text_is_sent_as_it_is() {
    for text in ["", "get_weather", "file:///a b?c=d", "=?base64?", "=?base64?=", "=?BASE64?YQ==?="]
    {
        assert_eq!(encode(text), text);
        assert_eq!(decode(text).unwrap(), text);
    }
}

#[test]
fn text_that_a_header_would_change_is_wrapped() {
    for (text, base64) in [
        ("é", "w6k="),
        (" a", "IGE="),
        ("a ", "YSA="),
        ("a\tb", "YQli"),
        ("a\r\nb", "YQ0KYg=="),
        ("\x7f", "fw=="),
        ("=?base64?YQ==?=", "PT9iYXNlNjQ/WVE9PT89"),
    ] {
        let value = format!("=?base64?{base64}?=");
        assert_eq!(encode(text), value);
        assert_eq!(decode(&value).unwrap(), text);
    }
}

#[test]
fn a_wrapped_value_must_be_utf8_in_padded_base64() {
    for inside in ["!!!!", "YQ", "Y Q==", "/w=="] {
        assert_eq!(decode(&format!("=?base64?{inside}?=")), None, "{inside}");
    }
}

#[test]
fn the_header_of_a_parameter_is_in_lower_case() {
    assert_eq!(param("Tenant-ID"), "mcp-param-tenant-id");
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_text_comes_back_from_a_value_that_a_header_carries(
        text in prop_oneof!["(?s).{0,12}", "[ -~\t\r\n]{0,12}", r"=\?base64\?[ -~]{0,8}\?="],
    ) {
        let value = encode(&text);
        prop_assert!(value.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        prop_assert_eq!(value.trim(), &*value);
        prop_assert_eq!(decode(&value).unwrap(), &*text);
    }
}
