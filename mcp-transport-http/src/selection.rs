//! Reads from a URL's query which part of the server a client wants.

use mcp_server::{Selection, Server};

/// The part of `server` that a query such as `toolsets=issues,files&read_only` leaves. The error is
/// for the client.
pub(crate) fn select(server: &Server, query: &str) -> Result<Server, String> {
    let mut selection = Selection::new();
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        // Ignoring `readOnly` or `toolset` would serve more than the user meant to allow.
        match key.to_ascii_lowercase().replace(['_', '-'], "").as_str() {
            "toolsets" | "toolset" => {
                selection = selection.toolsets(value.split(',').map(str::trim));
            }
            "readonly" => match value.to_ascii_lowercase().as_str() {
                "" | "true" | "1" => selection = selection.read_only(true),
                "false" | "0" => {}
                _ => return Err("`read_only` in the URL must be `true` or `false`".into()),
            },
            _ => {}
        }
    }
    server.select(&selection).map_err(|error| error.to_string())
}
