//! The tools' arguments, results and logic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Add {
    pub a: i64,
    pub b: i64,
}

impl Add {
    pub fn run(self) -> String {
        self.a.wrapping_add(self.b).to_string()
    }

    pub async fn run_after_yield(self) -> String {
        tokio::task::yield_now().await;
        self.run()
    }

    /// Waits once, for another task, as a tool that uses a pool or a client of some service does.
    pub async fn run_later(self) -> String {
        tokio::spawn(async { self.run() }).await.expect("adding does not panic")
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Echo {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Order {
    pub customer: String,
    pub items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Item {
    sku: String,
    #[schemars(range(min = 1, max = 1000))]
    quantity: u32,
    unit_cents: u32,
    shipping: Shipping,
    parcel: Parcel,
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Shipping {
    Standard,
    Express,
    Pickup,
}

#[derive(Deserialize, JsonSchema)]
struct Parcel {
    kilograms: f64,
    fragile: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Receipt {
    customer: String,
    lines: Vec<Line>,
    total_cents: u64,
    shipped_kilograms: f64,
    express: u32,
    special_handling: u32,
}

#[derive(Serialize, JsonSchema)]
struct Line {
    sku: String,
    cents: u64,
}

impl Order {
    /// Every field bears on the receipt, so that a right receipt shows that all were decoded.
    pub fn run(self) -> Receipt {
        let lines = Vec::with_capacity(self.items.len());
        let mut receipt = Receipt { customer: self.customer, lines, ..Receipt::default() };
        for item in self.items {
            let cents = u64::from(item.quantity) * u64::from(item.unit_cents);
            receipt.total_cents += cents;
            if !matches!(item.shipping, Shipping::Pickup) {
                receipt.shipped_kilograms += item.parcel.kilograms;
            }
            receipt.express += u32::from(matches!(item.shipping, Shipping::Express));
            receipt.special_handling += u32::from(item.parcel.fragile || item.note.is_some());
            receipt.lines.push(Line { sku: item.sku, cents });
        }
        receipt
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Lookup {
    /// The record's key.
    key: String,
    /// Whether to look in the archive too.
    archived: bool,
}

impl Lookup {
    pub fn run(self) -> String {
        format!("Nothing under {} (archive searched: {}).", self.key, self.archived)
    }
}

/// The names and descriptions of the tools that bring the list to 200. Each takes a [`Lookup`].
pub fn lookups() -> impl Iterator<Item = (String, String)> {
    (0..197).map(|n| (format!("lookup_{n:03}"), format!("Finds a record in table {n}.")))
}
