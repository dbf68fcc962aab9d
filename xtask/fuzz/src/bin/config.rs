//! A host's file or an `envFile` gives the same, whether or not Windows saved it.

#![no_main]

use mcp_client::config::Config;

#[path = "../../../../mcp-client/src/config/env_file.rs"]
mod env_file;

libfuzzer_sys::fuzz_target!(|input: &str| {
    if input.contains('\r') {
        return;
    }
    assert_eq!(env_file::parse(input), env_file::parse(&input.replace('\n', "\r\n")));
    // A file that an entry names would be read from this machine.
    if input.contains('\\') || input.contains("envFile") {
        return;
    }
    let windows = format!("\u{feff}{}", input.replace('\n', "\r\n"));
    for name in ["mcp.json", "config.toml"] {
        assert_eq!(read(name, input), read(name, &windows));
    }
});

/// For each server, whether it can be used.
fn read(name: &str, text: &str) -> Option<Vec<bool>> {
    let config = Config::parse(name, text).ok()?.variable("A", "${A}é");
    Some(config.names().into_iter().map(|name| config.entry(name).is_ok()).collect())
}
