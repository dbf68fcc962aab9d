//! serde gives a value to the first variant of an untagged enum that can read it, whichever
//! variant's schema the value fits.

use std::{collections::BTreeMap, fmt::Debug, net::IpAddr};

use mcp_server::{Json, Tool};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::*;

types! {
    struct Holds<T> { it: T }

    #[derive(Debug)]
    #[serde(untagged)]
    enum Payment {
        Small { #[schemars(range(max = 100))] amount: u32 },
        Approved { amount: u32, approver: String },
    }

    /// Unlike a `String` with a pattern, this type refuses by itself what breaks its schema.
    #[derive(Debug)]
    #[serde(try_from = "String")]
    #[schemars(extend("pattern" = "^[0-9]+$"))]
    struct Digits(String);

    #[derive(Debug)]
    #[serde(untagged)]
    enum Key { Id(Digits), Name(String) }

    #[derive(Debug)]
    #[serde(untagged)]
    enum Position { Flat([u8; 2]), Raised([u8; 3]) }
}

impl TryFrom<String> for Digits {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.parse::<u64>().is_ok() { Ok(Self(text)) } else { Err("expected digits") }
    }
}

fn showing<T: Debug + DeserializeOwned + JsonSchema + Send + 'static>() -> Tool {
    Tool::new("tool", |Holds { it }: Holds<T>| async move { Json(format!("{it:?}")) })
}

/// What the handler gets, or the refusal.
async fn given<T: Debug + DeserializeOwned + JsonSchema + Send + 'static>(it: Value) -> String {
    let outcome = Host::of(showing::<T>()).call(&json!({"it": it})).await;
    outcome.map_or_else(|refusal| refusal, |shown| shown.as_str().unwrap().to_owned())
}

#[track_caller]
fn assert_refused(said: &str, place: &str) {
    assert!(said.starts_with(&format!("Invalid arguments: `{place}`: expected")), "{said}");
}

#[tokio::test]
async fn no_variant_gets_a_value_that_breaks_its_rules() {
    types! {
        #[derive(Debug)]
        #[serde(untagged)]
        enum Text { Short(#[schemars(length(max = 3))] String), Long(String) }

        #[derive(Debug)]
        #[serde(untagged)]
        enum Count { Few(u32), Many(#[schemars(range(max = 5_000_000_000_u64))] u64) }

        #[derive(Debug)]
        #[serde(tag = "kind")]
        enum Order { Gift, Sale { payments: BTreeMap<String, Vec<Option<Payment>>> } }
    }
    let large = json!({"amount": 5000, "approver": "ada"});
    assert_eq!(given::<Payment>(json!({"amount": 50})).await, "Small { amount: 50 }");
    assert_refused(&given::<Payment>(large.clone()).await, "it.amount");
    assert_refused(&given::<Text>(json!("abcd")).await, "it");
    assert_eq!(given::<Count>(json!(4_500_000_000_u64)).await, "Many(4500000000)");
    assert_refused(&given::<Count>(json!(6_000_000_000_u64)).await, "it");
    let sale = json!({"kind": "Sale", "payments": {"a": [null, large]}});
    assert_refused(&given::<Order>(sale).await, "it.payments.a[1].amount");
    // That another enum's first variant refuses its value says nothing about this one's.
    let beside = given::<(Key, Payment, Position)>(json!(["name", large, [1, 2, 3]])).await;
    assert!(beside.starts_with("Invalid arguments"), "{beside}");

    let open = Host::of(showing::<Payment>().allow_unknown_fields());
    open.refuses(&[(json!({"it": large}), "at most 100")]).await;
}

#[tokio::test]
async fn a_variant_that_refuses_a_value_by_itself_leaves_it_to_the_next() {
    types! {
        #[derive(Debug)]
        #[serde(untagged, deny_unknown_fields)]
        enum Strict {
            Free { note: String },
            Small { #[schemars(range(max = 100))] amount: u32 },
            Approved { amount: u32, approver: String },
        }

        #[derive(Debug)]
        #[serde(untagged)]
        enum Size { Byte(u8), Word(u64) }

        #[derive(Debug)]
        #[serde(tag = "type")]
        enum Shape { Point { at: Position }, Line { at: Vec<Position> } }
    }
    let approved = given::<Strict>(json!({"amount": 5000, "approver": "ada"})).await;
    assert!(approved.starts_with("Approved"), "{approved}");
    assert_eq!(given::<Vec<Size>>(json!([5, 5000])).await, "[Byte(5), Word(5000)]");
    assert_eq!(given::<Vec<Key>>(json!(["7", "a"])).await, r#"[Id(Digits("7")), Name("a")]"#);
    let line = given::<Shape>(json!({"type": "Line", "at": [[1, 2, 3], [4, 5], [6, 7, 8]]})).await;
    assert_eq!(line, "Line { at: [Raised([1, 2, 3]), Flat([4, 5]), Raised([6, 7, 8])] }");
    let keyed = given::<BTreeMap<u8, Position>>(json!({"1": [1, 2, 3]})).await;
    assert_eq!(keyed, "{1: Raised([1, 2, 3])}");
}

#[tokio::test]
async fn types_that_check_themselves_hide_no_broken_rule() {
    types! {
        #[derive(Debug)]
        enum Preset { Least, Most }

        #[derive(Debug)]
        #[serde(untagged)]
        enum Amount {
            Nothing,
            Named(Preset),
            Small { #[schemars(range(max = 100))] amount: u32 },
            Approved { amount: u32, approver: String },
        }

        #[derive(Debug)]
        #[serde(untagged)]
        enum Address { Ip(IpAddr), Name(#[schemars(length(max = 5))] String) }

        #[derive(Debug)]
        #[serde(untagged)]
        enum List { Pair(#[schemars(length(equal = 2))] Vec<u8>), Any(Vec<u8>) }

        #[derive(Debug)]
        #[serde(untagged)]
        enum Ratio { Single(f32), Double(f64) }

        #[derive(Debug)]
        struct Paging { page: u32 }

        #[derive(Debug)]
        #[serde(tag = "kind")]
        enum Order { Sale { to: Address, pay: Amount, #[serde(flatten)] paging: Option<Paging> } }
    }
    let large = json!({"amount": 5000, "approver": "ada"});
    assert_refused(&given::<Option<Amount>>(large.clone()).await, "it.amount");
    assert_refused(&given::<(Address, Amount)>(json!(["a.b", large])).await, "it[1].amount");
    assert_refused(&given::<Address>(json!("too long")).await, "it");
    assert_refused(&given::<List>(json!([1, 2, 3])).await, "it");
    assert_refused(&given::<Ratio>(json!(1e39)).await, "it");
    for to in ["a.b", "::1"] {
        let sale = json!({"kind": "Sale", "to": to, "pay": large});
        assert_refused(&given::<Order>(sale).await, "it.pay.amount");
    }
    let addresses = given::<Vec<Address>>(json!(["a.b", "127.0.0.1", "::1"])).await;
    assert_eq!(addresses, r#"[Name("a.b"), Ip(127.0.0.1), Ip(::1)]"#);
}

#[tokio::test]
async fn a_rule_of_a_variant_that_serde_passes_over_refuses_nothing() {
    types! {
        #[derive(Debug)]
        #[serde(untagged)]
        enum Level {
            Tagged { #[schemars(range(max = 10))] n: u32, tag: String },
            Byte { n: u8 },
            Word { n: u32 },
        }

        /// Like a UUID, it takes more than its format allows.
        #[derive(Debug)]
        #[schemars(extend("format" = "uuid"))]
        struct Id(String);

        #[derive(Debug)]
        #[serde(untagged)]
        enum Subject { Id(Id), Name(String) }

        #[derive(Debug)]
        #[serde(tag = "kind")]
        enum Batch { Of { levels: Vec<Level>, keys: Vec<Key> } }
    }
    assert_eq!(given::<Level>(json!({"n": 300})).await, "Word { n: 300 }");
    assert_eq!(given::<Subject>(json!("67e5")).await, r#"Id(Id("67e5"))"#);
    let batch = json!({"kind": "Of", "levels": [{"n": 3}, {"n": 300}], "keys": []});
    assert!(given::<Batch>(batch).await.contains("[Byte { n: 3 }, Word { n: 300 }]"));
    let batch = json!({"kind": "Of", "levels": [], "keys": ["a", "b"]});
    assert!(given::<Batch>(batch).await.contains(r#"[Name("a"), Name("b")]"#));
    let wide = given::<(u128, Key)>(json!(["100000000000000000000", "a"])).await;
    assert_eq!(wide, r#"(100000000000000000000, Name("a"))"#);
}

types! {
    #[derive(Debug)]
    #[serde(untagged)]
    enum Mixed {
        Ip(IpAddr),
        Code(#[schemars(length(max = 3))] String),
        Id(Digits),
        Byte(u8),
        Few(#[schemars(range(max = 1000))] u32),
        Many(i64),
        At(Position),
        Small { #[schemars(range(max = 100))] amount: u32 },
        Approved { amount: u32, approver: Key },
        Text(String),
    }

    #[derive(Debug)]
    #[serde(tag = "kind")]
    enum Buffered { Of { all: Vec<Mixed> } }
}

impl Mixed {
    fn keeps_its_rules(&self) -> bool {
        match self {
            Self::Code(code) => code.len() <= 3,
            Self::Few(count) => *count <= 1000,
            Self::Small { amount } => *amount <= 100,
            _ => true,
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

    #[test]
    fn a_list_is_refused_exactly_if_serde_would_break_a_rule(picks in vec(0..13_usize, 0..4)) {
        let values = json!([
            "::1", "127.0.0.1", "ab", "abcdef", 5, 500, 5000, -5, [1, 2], [1, 2, 3], {"amount": 5},
            {"amount": 5, "approver": "ada"}, {"amount": 5000, "approver": "7"},
        ]);
        let sent: Value = picks.iter().map(|pick| values[pick].clone()).collect();
        let by_serde: Vec<Mixed> = serde_json::from_value(sent.clone()).unwrap();
        let is_good = by_serde.iter().all(Mixed::keeps_its_rules);

        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let said = runtime.block_on(given::<Vec<Mixed>>(sent.clone()));
        prop_assert_eq!(said == format!("{by_serde:?}"), is_good, "{}", said);
        // Where the enums share one count, a good list may be refused too.
        let said = runtime.block_on(given::<Buffered>(json!({"kind": "Of", "all": sent})));
        prop_assert!(is_good || said.starts_with("Invalid arguments"), "{}", said);
    }
}
