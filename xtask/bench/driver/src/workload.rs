//! The requests that are sent, and what the reply to each must hold.

use std::{collections::BTreeSet, io::Write};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

pub(crate) const REVISION: &str = "2026-07-28";
pub(crate) const OLDER_REVISION: &str = "2025-11-25";

/// A request, encoded but for its id.
pub(crate) struct Request {
    /// What follows the id.
    tail: String,
    /// The HTTP headers that repeat parts of it.
    pub(crate) headers: String,
}

impl Request {
    const HEAD: &str = r#"{"jsonrpc":"2.0","id":"#;

    /// With nothing added, as an older client sends it.
    pub(crate) fn bare(method: &str, params: &Value) -> Self {
        // `Value` sorts its keys, but clients send the name first, and that can matter to a parser.
        let mut fields: Vec<_> = params.as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(key, _)| (*key != "name", *key == "_meta"));
        let fields: Vec<_> = fields.iter().map(|(key, it)| format!("\"{key}\":{it}")).collect();
        let tail = format!(r#","method":"{method}","params":{{{}}}}}"#, fields.join(","));
        let name = params["name"].as_str().map(|name| format!("Mcp-Name: {name}\r\n"));
        Self { tail, headers: format!("Mcp-Method: {method}\r\n{}", name.unwrap_or_default()) }
    }

    pub(crate) fn new(method: &str, mut params: Value, capabilities: Value) -> Self {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientCapabilities": capabilities,
            "io.modelcontextprotocol/clientInfo": client_info(),
        });
        Self::bare(method, &params)
    }

    pub(crate) fn call(name: &str, arguments: Value) -> Self {
        Self::new("tools/call", json!({ "name": name, "arguments": arguments }), json!({}))
    }

    pub(crate) fn params(&self) -> Result<Value> {
        let mut text = Vec::new();
        self.write(0, &mut text);
        Ok(serde_json::from_slice::<Value>(&text)?["params"].take())
    }

    pub(crate) fn length(&self, id: u64) -> usize {
        Self::HEAD.len() + id.max(1).ilog10() as usize + 1 + self.tail.len()
    }

    pub(crate) fn write(&self, id: u64, output: &mut Vec<u8>) {
        write!(output, "{}{id}{}", Self::HEAD, self.tail).expect("a Vec takes any write");
    }
}

pub(crate) fn client_info() -> Value {
    json!({ "name": "driver", "version": "1.0.0" })
}

/// A request and its right result.
pub(crate) struct Case {
    pub(crate) request: Request,
    expected: Expected,
    /// The last result that was found right. Comparing with it is far cheaper than decoding.
    known: Option<String>,
}

enum Expected {
    Text(String),
    /// As structured content, and again as text.
    Structured(Value),
    /// This many tools, each with its own name, a description and a schema.
    Tools(usize),
}

impl Case {
    fn new(request: Request, expected: Expected) -> Self {
        Self { request, expected, known: None }
    }

    pub(crate) fn text(request: Request, text: impl ToString) -> Self {
        Self::new(request, Expected::Text(text.to_string()))
    }

    pub(crate) fn check(&mut self, result: &str) -> Result<()> {
        if self.known.as_deref() != Some(result) {
            let is_right = self.expected.is_met_by(&serde_json::from_str(result)?);
            ensure!(is_right, "a wrong result: {result:.600}");
            self.known = Some(result.into());
        }
        Ok(())
    }
}

impl Expected {
    fn is_met_by(&self, result: &Value) -> bool {
        let text = result["content"][0]["text"].as_str().filter(|_| result["isError"] != true);
        match self {
            Self::Text(expected) => text == Some(expected),
            Self::Structured(expected) => {
                let decoded = text.and_then(|text| serde_json::from_str::<Value>(text).ok());
                is_same(&result["structuredContent"], expected)
                    && decoded.as_ref() == Some(expected)
            }
            Self::Tools(count) => {
                let tools = result["tools"].as_array().map_or(&[][..], Vec::as_slice);
                let whole = tools.iter().filter(|tool| {
                    tool["description"].is_string() && tool["inputSchema"]["properties"].is_object()
                });
                let names: BTreeSet<_> = whole.filter_map(|tool| tool["name"].as_str()).collect();
                tools.len() == *count && names.len() == *count
            }
        }
    }
}

/// Unlike `==`, takes `228` for `228.0`, as JSON does. A proxy in JavaScript drops the fraction.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

/// More sums than are ever in flight on one stream, so that a reply under another's id is wrong.
fn sums(request: impl Fn(Value) -> Request) -> Vec<Case> {
    let case = |a: i64| Case::text(request(json!({ "a": a, "b": 1000 })), a + 1000);
    (0..128).map(case).collect()
}

/// Calls of `add`, or of another tool that adds.
pub(crate) fn add(tool: &str) -> Vec<Case> {
    sums(|arguments| Request::call(tool, arguments))
}

pub(crate) fn older_add() -> Vec<Case> {
    sums(|arguments| Request::bare("tools/call", &json!({ "name": "add", "arguments": arguments })))
}

pub(crate) fn order() -> Vec<Case> {
    (0..4).map(one_order).collect()
}

fn one_order(seed: u64) -> Case {
    let (mut items, mut lines) = (Vec::new(), Vec::new());
    let (mut total, mut shipped, mut express, mut special) = (0, 0.0, 0, 0);
    for n in seed..seed + 50 {
        let (sku, quantity, unit) = (format!("SKU-{:06}", n * 7919), n % 9 + 1, 199 + n * 37);
        let shipping = ["standard", "express", "pickup"][n as usize % 3];
        // Quarters add up exactly, and every parser reads them alike.
        let (kilograms, fragile, has_note) = ((n + 1) as f64 / 4.0, n % 5 == 0, n % 2 == 0);
        let mut item = json!({
            "sku": sku,
            "quantity": quantity,
            "unit_cents": unit,
            "shipping": shipping,
            "parcel": { "kilograms": kilograms, "fragile": fragile },
        });
        if has_note {
            item["note"] = json!("Leave it at the side door.");
        }
        items.push(item);
        lines.push(json!({ "sku": sku, "cents": quantity * unit }));
        total += quantity * unit;
        shipped += if shipping == "pickup" { 0.0 } else { kilograms };
        express += u32::from(shipping == "express");
        special += u32::from(fragile || has_note);
    }
    let customer = format!("Customer {seed}");
    let receipt = json!({
        "customer": customer,
        "lines": lines,
        "total_cents": total,
        "shipped_kilograms": shipped,
        "express": express,
        "special_handling": special,
    });
    let request = Request::call("order", json!({ "customer": customer, "items": items }));
    Case::new(request, Expected::Structured(receipt))
}

/// Text like source code: five escapes and a letter outside ASCII in each line of 64 bytes.
pub(crate) fn echo() -> Vec<Case> {
    let case = |seed: usize| {
        let line =
            |n| format!("\tlet path_{n:04} = \"café\\menu\"; // one line of the text to echo.\n");
        let text: String = (seed..seed + 1024).map(line).collect();
        assert_eq!(text.len(), 64 * 1024);
        Case::text(Request::call("echo", json!({ "text": text })), text)
    };
    (0..2).map(case).collect()
}

pub(crate) fn long_text() -> Vec<Case> {
    let text = "\tlet path_0000 = \"café\\menu\"; // one line of the text to echo.\n".repeat(4096);
    vec![Case::text(Request::call("long_text", json!({})), text)]
}

pub(crate) fn list() -> Vec<Case> {
    vec![Case::new(Request::new("tools/list", json!({}), json!({})), Expected::Tools(200))]
}

pub(crate) fn spin(micros: u64) -> Case {
    Case::text(Request::call("spin", json!({ "micros": micros })), micros)
}
