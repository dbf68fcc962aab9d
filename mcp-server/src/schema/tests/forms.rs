//! Elicitation forms and their answers.

use super::*;

fn form<T: JsonSchema>() -> Result<Value, String> {
    Form::derived::<T>().map(|form| form.schema.clone())
}

fn check_form(schema: &Value) -> Result<(), String> {
    Form::written(schema.clone()).map(drop)
}

fn check_answer(form: &Value, answer: &mut serde_json::Map<String, Value>) -> Result<(), String> {
    Form::written(form.clone())?.check_answer(answer, Mending::Off, ValueBudget::UNLIMITED)
}

#[test]
fn a_derived_form_has_only_the_listed_keywords() {
    types! {
        /// Not shown.
        struct Answer {
            #[schemars(email, regex(pattern = "@"))]
            email: String,
            address: Option<std::net::Ipv4Addr>,
            age: u8,
            speeds: BTreeSet<Speed>,
        }
    }
    let properties = json!({
        "email": {"type": "string", "format": "email"},
        "address": {"type": "string"},
        "age": {"type": "integer", "minimum": 0, "maximum": 255},
        "speeds": {"type": "array", "items": {"type": "string", "enum": ["slow", "fast"]}},
    });
    let expected =
        json!({"type": "object", "properties": properties, "required": ["email", "age", "speeds"]});
    assert_eq!(check_form(&expected), Ok(()));
    assert_eq!(form::<Answer>(), Ok(expected));
}

#[test]
fn a_form_that_is_not_flat_names_the_field() {
    types! { struct Holds<T> { inner: T } }
    for result in [
        form::<Holds<Point>>(),
        form::<Holds<Vec<String>>>(),
        form::<Holds<Command>>(),
        form::<Holds<Value>>(),
    ] {
        assert_says(&result.unwrap_err(), "`inner` is not flat");
    }
    assert_says(&form::<Speed>().unwrap_err(), "struct");
    let hand =
        |field| check_form(&json!({"type": "object", "properties": {"a": field}})).unwrap_err();
    assert_says(&hand(json!({"type": "object"})), "`a` is not flat");
    assert_says(&hand(json!({"type": "string", "enum": [1]})), "`a` is not flat");
    assert_says(&hand(json!({"type": "number", "minimum": "0"})), "at /properties/a/minimum");
}

#[test]
fn an_answer_is_checked_against_every_kind_of_field() {
    let titled = json!([{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]);
    let form = json!({"type": "object", "required": ["name"], "properties": {
        "name": {"type": "string", "maxLength": 2},
        "age": {"type": "integer", "minimum": 18},
        "plain": {"type": "string", "enum": ["a"], "enumNames": ["A"]},
        "titled": {"type": "string", "oneOf": titled},
        "many": {"type": "array", "items": {"anyOf": titled}, "minItems": 1},
    }});
    assert_eq!(check_form(&form), Ok(()));
    let check =
        |mut answer: Value| check_answer(&form, answer.as_object_mut().unwrap()).map(|()| answer);
    let kept = json!({"name": "éé", "titled": "b", "many": ["a"]});
    assert_eq!(
        check(json!({"name": "éé", "titled": "b", "many": ["a"], "age": null, "x": 1})),
        Ok(kept)
    );
    for (name, bad) in [
        ("name", json!(null)),
        ("name", json!("abc")),
        ("age", json!(17)),
        ("age", json!("18")),
        ("plain", json!("A")),
        ("titled", json!("c")),
        ("many", json!([])),
        ("many", json!(["c"])),
    ] {
        let mut answer = json!({"name": "n"});
        answer[name] = bad;
        assert_says(&check(answer).unwrap_err(), &format!("`{name}"));
    }
}

#[test]
fn enums_and_booleans_have_choices() {
    let input = Input::derived::<Everything>();
    let of = |name: &str| choices(&input.schema()["properties"][name]).join(" ");
    assert_eq!(
        [of("speed"), of("force"), of("command"), of("note")],
        ["slow fast", "true false", "Stop", ""]
    );
}

#[test]
fn a_form_follows_a_default_that_changes() {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    static DAY: AtomicU32 = AtomicU32::new(1);
    fn today() -> u32 {
        DAY.load(SeqCst)
    }
    #[derive(serde::Deserialize, JsonSchema)]
    struct Booking {
        #[serde(default = "today")]
        _day: u32,
    }
    let first = Form::derived::<Booking>().unwrap();
    assert_eq!(first.schema["properties"]["_day"]["default"], 1);
    assert!(std::sync::Arc::ptr_eq(&first, &Form::derived::<Booking>().unwrap()));
    DAY.store(2, SeqCst);
    assert_eq!(form::<Booking>().unwrap()["properties"]["_day"]["default"], 2);
}
