//! Tests of schemas and arguments, and what they share.

mod arguments;
mod forms;
mod portability;
mod properties;
mod registration;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::*;
use crate::base::ValueBudget;

/// Declares types that can be arguments and results.
macro_rules! types {
    ($($item:item)*) => {
        $(#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)] $item)*
    };
}
use types;

types! {
    #[derive(Eq, PartialOrd, Ord)]
    #[serde(rename_all = "lowercase")]
    enum Speed {
        /// Takes care.
        Slow,
        /// Takes risks.
        Fast,
    }

    struct Point { x: i32, y: Option<i32> }

    struct Tree { size: u8, #[serde(default)] children: Vec<Tree> }

    #[serde(tag = "kind")]
    enum Shape { Dot(Point), Circle { radius: f64 }, Forest(Tree), Nothing }

    enum Command { Stop, Wait(u32), Go { to: Point } }

    #[serde(untagged)]
    enum Key { Number(u32), Place(Point) }

    struct Paging { #[schemars(range(min = 1, max = 10))] limit: Option<u32> }

    struct Layer { depth: u8, #[serde(flatten)] shape: Shape }

    #[derive(Default)]
    #[serde(default)]
    struct Everything {
        count: u32,
        force: bool,
        note: Option<String>,
        #[schemars(length(max = 3))]
        tags: Vec<String>,
        speed: Option<Speed>,
        speeds: BTreeSet<Speed>,
        pair: Option<(u8, String)>,
        gaps: Vec<Option<u8>>,
        places: BTreeMap<u32, Point>,
        tree: Option<Tree>,
        shape: Option<Shape>,
        layer: Option<Layer>,
        command: Option<Command>,
        key: Option<Key>,
        extra: Value,
        #[serde(rename = "dry-run", alias = "dry")]
        dry_run: bool,
        #[serde(flatten)]
        paging: Option<Paging>,
    }
}

/// Decodes both as a call does and from the mended value, which must agree.
fn both<T: DeserializeOwned + Debug + PartialEq>(
    checker: &Checker,
    arguments: &Value,
    mending: Mending,
) -> Result<T, String> {
    let (text, budget) = (arguments.to_string(), ValueBudget::UNLIMITED);
    let from_text = checker.decode(Some(&text), mending, budget);
    if let Ok(decoded) = &from_text {
        let mended = checker.mended(Some(&text), mending, budget, Probe::of::<T>()).unwrap();
        assert_eq!(*decoded, serde_json::from_value(mended).unwrap(), "{arguments}");
    }
    from_text
}

fn decode<T: DeserializeOwned + JsonSchema + Debug + PartialEq>(
    arguments: Value,
) -> Result<T, String> {
    both(&Input::derived::<T>().compile().unwrap(), &arguments, Mending::On)
}

fn written(properties: Value) -> Checker {
    Input::written(json!({"type": "object", "properties": properties})).compile().unwrap()
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
