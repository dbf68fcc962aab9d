//! What holds for all values, checked on generated ones.

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::*;

fn run_mend(
    rules: &rules::Rules,
    value: &mut Value,
    mending: Mending,
) -> Result<(), Vec<report::Mismatch>> {
    mend::mend(rules, value, mending, ValueBudget::UNLIMITED)
}

fn config() -> Config {
    Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn name() -> impl Strategy<Value = String> {
    select(&["a", "b", "c"][..]).prop_map(String::from)
}

/// Small values, so that many fit a generated schema or nearly do.
fn value() -> impl Strategy<Value = Value> {
    let leaves = [
        json!(null),
        json!(true),
        json!(0),
        json!(3),
        json!(-1),
        json!(2.0),
        json!(0.5),
        json!("a"),
    ];
    select(leaves.to_vec()).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|value| value.to_string().into()),
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((name(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn schema() -> impl Strategy<Value = Value> {
    let leaves = vec![
        json!({}),
        json!({"type": "boolean"}),
        json!({"type": "string"}),
        json!({"enum": ["a", 3]}),
        json!({"type": "integer", "minimum": 0}),
        json!({"type": ["number", "null"], "exclusiveMaximum": 3}),
        json!({"type": "string", "maxLength": 1}),
        json!({"$ref": "#"}),
    ];
    select(leaves).prop_recursive(3, 10, 3, |inner| {
        prop_oneof![
            (inner.clone(), any::<bool>()).prop_map(
                |(items, unique)| json!({"type": "array", "items": items, "uniqueItems": unique})
            ),
            (select(&["anyOf", "allOf"][..]), inner.clone(), inner.clone())
                .prop_map(|(keyword, a, b)| json!({keyword: [a, b]})),
            (inner.clone(), inner, prop::option::of(name()), any::<bool>()).prop_map(
                |(a, b, required, open)| json!({
                    "type": "object",
                    "properties": {"a": a, "b": b},
                    "required": Vec::from_iter(required),
                    "additionalProperties": open,
                })
            ),
        ]
    })
}

/// Respells parts of `value` as models do, one roll of the `dice` for each part.
fn garble(value: &mut Value, dice: &mut impl Iterator<Item = u8>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| garble(item, dice)),
        Value::Object(fields) => fields.values_mut().for_each(|field| garble(field, dice)),
        _ => {}
    }
    match (dice.next(), &mut *value) {
        (Some(0..=2), _) => *value = value.to_string().into(),
        (Some(3), Value::Number(number)) => *value = number.as_f64().into(),
        (Some(4), _) => *value = Value::Null,
        (Some(5), Value::Object(fields)) => drop(fields.insert("dry".into(), true.into())),
        (Some(6), Value::Object(fields)) => *value = fields.values().cloned().collect(),
        _ => {}
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn mending_keeps_valid_values_settles_and_fits(
        inner in schema(),
        values in prop::collection::vec(value(), 20),
    ) {
        let schema = json!({"type": "object", "properties": {"a": inner}});
        let checker = Input::written(schema.clone()).compile().unwrap();
        for value in values {
            let sent = json!({"a": value});
            // The rules alone, without the validator that would hide their mistakes.
            let mut mended = sent.clone();
            let accepted = run_mend(&checker.rules, &mut mended, Mending::On).is_ok();
            if accepted {
                let mut again = mended.clone();
                prop_assert_eq!(run_mend(&checker.rules, &mut again, Mending::On), Ok(()));
                prop_assert_eq!(&again, &mended);
            }
            if scan::fits(&checker.rules, &sent.to_string()) {
                prop_assert!(accepted && mended == sent, "{sent} became {mended}");
            }
            if let Some(validator) = &checker.validator {
                prop_assert!(!accepted || validator.accepts(&mended), "{sent} became {mended}");
                // To JSON Schema, 2.0 and 2 are one value.
                let plain = |value: &Value| value.to_string().replace("2.0", "2");
                let kept = accepted && plain(&mended) == plain(&sent);
                prop_assert!(kept || !validator.accepts(&sent), "{sent} became {mended}");
            }
        }
    }

    #[test]
    fn text_and_value_decode_alike(
        dice in prop::collection::vec(0..40_u8, 40),
        on: bool,
        skip in 0..12_usize,
    ) {
        let all = json!({
            "count": 1, "limit": 2, "note": "n", "speed": "fast", "pair": [1, "a"],
            "gaps": [1, null], "places": {"1": {"x": 1}}, "extra": [1],
            "tree": {"size": 1, "children": [{"size": 2}]},
            "shape": {"kind": "Dot", "x": 1}, "command": {"Wait": 1}, "key": {"x": 1, "y": 2},
        });
        let fields = all.as_object().unwrap().clone();
        let mut sent: Value = fields.into_iter().skip(skip).take(3).collect();
        garble(&mut sent, &mut dice.into_iter());
        let checker = Input::derived::<Everything>().compile().unwrap();
        let mending = if on { Mending::On } else { Mending::Off };
        if let Ok(decoded) = both::<Everything>(&checker, &sent, mending) {
            let mut result = serde_json::to_value(decoded).unwrap();
            let before = result.clone();
            let rules =
                rules::Rules::compile(&output::<Everything>(), rules::SchemaOrigin::Written);
            prop_assert_eq!(run_mend(&rules, &mut result, Mending::Off), Ok(()));
            prop_assert_eq!(result, before);
        }
    }
}
