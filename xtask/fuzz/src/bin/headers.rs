//! A gateway that reads only the headers learns what the handler gets, and honest headers pass.
//!
//! The input is the arguments on one line, and then a header on each. Those that a call needs are
//! added unless given. The first line also serves as a string argument, with the right header.

#![no_main]

use std::sync::LazyLock;

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{HeaderMap, HeaderName, HeaderValue, Request},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use keel_fuzz::{builder, call, check, echo, run, same};
use mcp_server::{CancellationToken, Drain, Tool};
use mcp_transport_http::Http;
use serde_json::{Value, json};
use tower_service::Service;

const NEEDED: [(&str, &str); 5] = [
    ("host", "localhost"),
    ("content-type", "application/json"),
    ("mcp-protocol-version", "2026-07-28"),
    ("mcp-method", "tools/call"),
    ("mcp-name", "echo"),
];
const MIRRORED: [(&str, &str); 4] =
    [("mcp-param-s", "/s"), ("mcp-param-n", "/n"), ("mcp-param-b", "/b"), ("mcp-param-i", "/o/i")];

static ECHO: LazyLock<Tool> = LazyLock::new(|| {
    let marked = |kind: &str, header: &str| json!({ "type": kind, "x-mcp-header": header });
    let properties = json!({
        "s": marked("string", "S"),
        "n": marked("integer", "N"),
        "b": marked("boolean", "B"),
        "o": { "type": "object", "properties": { "i": marked("string", "I") } },
    });
    echo(json!({ "type": "object", "properties": properties }))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(fuzz(input)));

async fn fuzz(input: &[u8]) {
    let server = builder().tool(ECHO.clone()).build().unwrap();
    let mut router = Http::new(server).router(&Drain::new(CancellationToken::new())).unwrap();
    let mut lines = input.split(|byte| *byte == b'\n');
    let first = String::from_utf8_lossy(lines.next().unwrap_or_default());

    let headers = complete(lines.filter_map(header).collect());
    let arguments = serde_json::from_str(&first).unwrap_or(json!({}));
    if let Some(received) = post(&mut router, &headers, &arguments).await {
        for (name, value) in &NEEDED[2..] {
            assert!(all_say(&headers, name, |text| text == *value), "{headers:?} was served");
        }
        for (name, pointer) in MIRRORED {
            let agrees = match received.pointer(pointer) {
                None => !headers.contains_key(name),
                Some(Value::String(value)) => all_say(&headers, name, |text| text == value),
                Some(value) => all_say(&headers, name, |text| {
                    serde_json::from_str(text).is_ok_and(|said| same(&said, value))
                }),
            };
            assert!(agrees, "{headers:?} let {received} through");
        }
    }

    let is_plain = first.bytes().all(|byte| byte.is_ascii_graphic()) && !first.starts_with("=?");
    let encoded = format!("=?base64?{}?=", STANDARD.encode(&*first));
    let honest = format!("mcp-param-s:{}", if is_plain { &*first } else { &encoded });
    let headers = complete(header(honest.as_bytes()).into_iter().collect());
    let arguments = json!({ "s": first });
    assert_eq!(post(&mut router, &headers, &arguments).await, Some(arguments));
}

fn header(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
    Some((name.try_into().ok()?, value[1..].try_into().ok()?))
}

fn complete(mut headers: HeaderMap) -> HeaderMap {
    for (name, value) in NEEDED {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    headers
}

/// Whether a header is there, and each of its lines is a text that `agrees`, or copies of one.
fn all_say(headers: &HeaderMap, name: &str, agrees: impl Fn(&str) -> bool) -> bool {
    let decoded =
        |text: &str| match text.strip_prefix("=?base64?").and_then(|it| it.strip_suffix("?=")) {
            Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
            None => Some(text.to_owned()),
        };
    let says = |line: &str| {
        let pieces: Vec<&str> = line.split(',').collect();
        (1..=pieces.len()).any(|count| {
            let is_copy = |copy: &[&str]| {
                copy.iter().map(|it| it.trim()).eq(pieces[..count].iter().map(|it| it.trim()))
            };
            pieces.chunks(count).all(is_copy)
                && decoded(pieces[..count].join(",").trim()).is_some_and(|text| agrees(&text))
        })
    };
    headers.contains_key(name) && headers.get_all(name).iter().all(|it| says(it.to_str().unwrap()))
}

/// The arguments that reached the handler, if it ran. No socket is involved.
async fn post(router: &mut Router, headers: &HeaderMap, arguments: &Value) -> Option<Value> {
    let body = Body::from(call("echo", arguments).to_string());
    let mut request = Request::post("/mcp").body(body).unwrap();
    *request.headers_mut() = headers.clone();
    let (head, body) = router.call(request).await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let body = str::from_utf8(&body).unwrap();
    let text = body.lines().find_map(|line| line.strip_prefix("data: ")).unwrap_or(body);
    let has_result = check(text)[0].result.is_some();
    assert!(if has_result { head.status == 200 } else { head.status.is_client_error() }, "{text}");
    serde_json::from_str::<Value>(text).unwrap()["result"].get("structuredContent").cloned()
}
