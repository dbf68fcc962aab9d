//! Hosts' configuration files.

use std::fs;

use mcp_client::{Error, ErrorKind, Outcome, config::Config};

use crate::{builder, fails, script::discovered, web::Web};

#[tokio::test]
async fn each_hosts_form_reaches_its_server_however_it_was_saved() {
    let (web, folder) =
        (Web::start(|it| it.reply(discovered())).await, tempfile::tempdir().unwrap());
    let files = [
        (
            "a.json",
            "{ // Claude Code\n\"mcpServers\": { \"s\": { \"type\": \"http\", \"url\": \"${BASE}/${UNSET_IN_TESTS:-mcp}\", \"headers\": { \"Authorization\": \"Bearer ${TOKEN}\", }, }, }, }",
        ),
        (
            "b.json",
            "{ /* VS Code */ \"inputs\": [],\n\"servers\": { \"s\": { \"type\": \"http\", \"url\": \"${env:BASE}/mcp\", \"headers\": { \"Authorization\": \"Bearer ${input:token}\" } } } }",
        ),
        (
            ".gemini/c.json",
            "{ \"mcpServers\": { \"off\": { \"disabled\": true },\n\"s\": { \"httpUrl\": \"${BASE}/mcp\", \"headers\": { \"Authorization\": \"Bearer $TOKEN\" } } } }",
        ),
        (
            "d.toml",
            &format!(
                "# Codex\n[mcp_servers.s]\nurl = \"{}\"\nbearer_token_env_var = \"TOKEN\"\n",
                web.url
            ),
        ),
    ];
    fs::create_dir(folder.path().join(".gemini")).unwrap();
    for (name, text) in files {
        let windows = format!("\u{feff}\r\n{}\r\n\r\n", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes().to_vec(), windows.into_bytes(), utf16] {
            fs::write(folder.path().join(name), bytes).unwrap();
            let config =
                Config::read(folder.path().join(name)).unwrap().variable("BASE", &web.origin);
            let config = config.variable("TOKEN", "${BASE}").variable("input:token", "${BASE}");
            assert_eq!(config.names(), ["s"]);
            builder().connect(config.entry("s").unwrap()).await.unwrap();
            assert_eq!(
                web.heard("/mcp").pop().unwrap().header("authorization"),
                Some("Bearer ${BASE}")
            );
        }
    }
    assert_eq!(web.heard("/mcp").len(), 12);
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_gets_only_a_safe_environment_and_what_its_file_names() {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().canonicalize().unwrap();
    let plain = ["A=pa$word1", r#"B={"a":"b"}"#, "C=two words", r"D=C:\Users\me", "E=it's"];
    let quoted = "export FROM_FILE = \"a b\" # Why.\r\nPEM='one\r\ntwo'\r\nPORT=1\r\n";
    let file = format!("\u{feff}# Keys\r{}\r\n\r\n{quoted}", plain.join("\n"));
    fs::write(project.join(".env"), file).unwrap();
    let entry = serde_json::json!({
        "command": "sh",
        "args": ["-c", "env > \"$0\"; pwd >> \"$0\"", "${workspaceFolder}/out; put"],
        "envFile": "${workspaceFolder}/.env",
        "env": { "PORT": 8080, "PASSWORD": "pa$$word$HOME" },
    });
    let config = Config::parse(
        project.join(".vscode/mcp.json"),
        &format!(r#"{{"servers":{{"s":{entry}}}}}"#),
    );
    builder().connect(config.unwrap().entry("s").unwrap()).await.unwrap_err();
    let seen = fs::read_to_string(project.join("out; put")).unwrap();
    for line in [
        "FROM_FILE=a b",
        "PORT=8080",
        "PASSWORD=pa$$word$HOME",
        "PEM=one",
        "two",
        project.to_str().unwrap(),
    ]
    .into_iter()
    .chain(plain)
    {
        assert!(seen.lines().any(|it| it == line), "{line}: {seen}");
    }
    assert!(
        std::env::var("CARGO_PKG_NAME").is_ok()
            && !seen.contains("CARGO_PKG_NAME")
            && seen.contains("PATH=")
    );
}

#[test]
fn a_fault_names_its_file_place_and_cause_and_no_value() {
    let entry = |json: &str| format!(r#"{{"mcpServers":{{"good":{{"command":"a"}},"s":{json}}}}}"#);
    let cases = [
        ("f.json", "{\n\"mcpServers\": {\n\"s\": \"hunter2\" \"t\": {}}}".to_owned(), "line 3"),
        ("f.toml", "[mcp_servers.s]\nkey = \"hunter2\" oops".into(), "line 2"),
        ("f.json", "".into(), "no object `mcpServers`"),
        ("f.json", "[".repeat(100_000), "depth"),
        ("f.json", entry("7"), "neither a `command` nor a `url`"),
        ("f.json", entry(r#"{"type":"ws","url":"hunter2"}"#), "`type`"),
        ("f.json", entry(r#"{"command":"a","args":"hunter2"}"#), "`args` that are no list"),
        (
            "f.json",
            entry(r#"{"url":"hunter2${UNSET_IN_TESTS}"}"#),
            "`UNSET_IN_TESTS`, which is not set",
        ),
        ("f.json", entry(r#"{"url":"${input:url}"}"#), "`input:url`"),
    ];
    for (name, text, cause) in cases {
        let read = Config::parse(name, &text)
            .and_then(|config| config.entry("good").and_then(|_| config.entry("s")));
        let error = fails(read.map_err(Error::from), ErrorKind::Invalid, Outcome::NeverSent, cause);
        assert!(
            error.message().starts_with(name) && !error.message().contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn claude_code_has_servers_for_the_current_folder_too() {
    let (here, server) = (std::env::current_dir().unwrap(), serde_json::json!({ "command": "a" }));
    let file = serde_json::json!({
        "mcpServers": { "general": server },
        "projects": {
            here.to_str().unwrap(): { "mcpServers": { "local": server } },
            "/elsewhere": { "mcpServers": { "other": server } },
        },
    });
    let config = Config::parse(".claude.json", &file.to_string()).unwrap();
    assert_eq!(config.names(), ["general", "local"]);
}

#[test]
fn entries_are_equal_unless_the_way_to_the_server_differs() {
    let folder = tempfile::tempdir().unwrap();
    let entry = |json: &str| {
        let text = format!(r#"{{"mcpServers":{{"s":{json}}}}}"#);
        let config = Config::parse(folder.path().join("f.json"), &text).unwrap();
        config.variable("WORD", "one").entry("s").unwrap()
    };
    let plain = entry(r#"{"command":"a","args":["one"]}"#);
    assert_eq!(plain, entry(r#"{"args":["${WORD}"],"command":"a","autoApprove":["add"]}"#));
    assert_ne!(plain, entry(r#"{"command":"a","args":["two"]}"#));
    assert_ne!(entry(r#"{"url":"a"}"#), entry(r#"{"url":"a","headers":{"b":"c"}}"#));

    let with_file = |text| {
        fs::write(folder.path().join(".env"), text).unwrap();
        entry(r#"{"command":"a","args":["one"],"envFile":".env"}"#)
    };
    assert_eq!(with_file("A=1"), plain.env("A", "1"));
    assert_ne!(with_file("A=1"), with_file("A=2"));
}

#[test]
fn a_command_line_or_url_is_given_in_spite_of_a_variable_that_is_not_set() {
    let text = r#"{"servers":{
        "a":{"command":"${WORD}","args":["${input:key}"],"disabled":true},
        "b":{"url":"http://${WORD}/","headers":{"Key":"${input:key}"}}}}"#;
    let config = Config::parse("f.json", text).unwrap().variable("WORD", "one");
    assert_eq!(config.command_line("a").unwrap(), ["one", "${input:key}"]);
    assert_eq!(config.url("b").unwrap(), "http://one/");
    assert_eq!((config.url("a"), config.command_line("b")), (None, None));
    assert!(config.contains("a") && !config.contains("c"));
}

#[test]
fn a_section_has_its_variables_filled_in_and_its_faults_placed() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Own {
        keys: Vec<String>,
        port: Option<u16>,
    }
    let read = |own: &str| {
        let config = Config::parse("f.toml", &format!("[mcp_servers]\n{own}")).unwrap();
        config.variable("KEY", "hunter2").section::<Own>("own")
    };
    assert_eq!(read("").unwrap(), None);
    assert_eq!(read("[own]\nkeys = ['${KEY}']").unwrap().unwrap().keys, ["hunter2"]);
    for (own, cause) in [
        ("keys = []\nport = '${KEY}'", "f.toml: `own.port`: expected u16"),
        ("keys = 'a, expected hunter2'", "`own.keys`: expected a list"),
        ("keys = ['${UNSET_IN_TESTS}']", "`own.keys[0]` needs the variable `UNSET_IN_TESTS`"),
        ("keys = []\nprot = 'hunter2'", "unknown field `prot`"),
        ("keys = []\n[Own]", "write the key `Own` as `own`"),
        ("port = 1", "`own`: missing field `keys`"),
    ] {
        let error = read(&format!("[own]\n{own}")).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
