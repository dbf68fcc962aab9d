//! `forge`, on repositories in a scratch folder.

mod common;

use std::process::Command;

use common::{Client, Listening, assert_has, complaint, text};
use git2::{Repository, Signature};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A folder with the repository `site`, whose branch `main` is checked out and has these files.
fn root_with(files: &[(&str, &[u8])]) -> (TempDir, Repository) {
    let root = TempDir::new().unwrap();
    let repository = Repository::init(root.path().join("site")).unwrap();
    repository.set_head("refs/heads/main").unwrap();
    let mut tree = repository.treebuilder(None).unwrap();
    for (name, bytes) in files {
        tree.insert(name, repository.blob(bytes).unwrap(), 0o100_644).unwrap();
    }
    let (id, by) = (tree.write().unwrap(), Signature::now("test", "test@forge.invalid").unwrap());
    drop(tree);
    repository
        .commit(Some("HEAD"), &by, &by, "Begin", &repository.find_tree(id).unwrap(), &[])
        .unwrap();
    (root, repository)
}

fn forge(root: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_forge"));
    command.arg(root.path()).env("HOME", root.path()).env_remove("XDG_CONFIG_HOME");
    command
}

fn names(listed: &Value) -> Vec<&str> {
    listed["tools"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn files_are_committed_linked_and_deleted() {
    let (root, repository) = root_with(&[("README.md", b"Hello")]);
    let mut client = Client::start(&mut forge(&root));
    assert_eq!(client.data("list_repositories", json!({})), json!(["site"]));
    let path = "docs/50%25 #1?.png";
    let mut change = json!({ "repo": "site", "branch": "main", "path": path, "message": "Add", "bytes": "/wA=" });
    assert_has(&client.refusal("upload_file", change.clone()), "is checked out");
    client.call("create_branch", json!({ "repo": "site", "name": "work" }));
    change["branch"] = "work".into();
    let uploaded = client.call("upload_file", change.clone());
    let tip = || repository.revparse_single("work").unwrap().peel_to_commit().unwrap();
    assert_eq!(uploaded["structuredContent"]["commit"], tip().id().to_string());
    let read = client.request("resources/read", json!({ "uri": uploaded["content"][1]["uri"] }));
    assert_eq!(read["contents"][0]["blob"], "/wA=");
    let files =
        client.call("list_files", json!({ "repo": "site", "at": "work", "folder": "docs" }));
    assert_eq!(text(&files), path);

    change.as_object_mut().unwrap().remove("bytes");
    let asked = client.call("delete_file", change.clone());
    let yes = json!({ "confirm": { "action": "accept", "content": { "confirm": true } } });
    let round = json!({ "name": "delete_file", "arguments": change, "requestState": asked["requestState"], "inputResponses": yes });
    for _ in 0..2 {
        assert_eq!(
            client.request("tools/call", round.clone())["structuredContent"]["commit"],
            tip().id().to_string()
        );
    }
    let history = client.data("list_commits", json!({ "repo": "site", "at": "work" }));
    assert_eq!((history["items"].as_array().unwrap().len(), tip().tree().unwrap().len()), (3, 1));
}

#[test]
fn bad_input_is_named() {
    let (root, _) = root_with(&[("a", b"\xff")]);
    let mut client = Client::start(&mut forge(&root));
    client.call("create_branch", json!({ "repo": "site", "name": "work" }));
    let write =
        |path| json!({ "repo": "site", "branch": "work", "path": path, "message": "", "text": "" });
    for (tool, arguments, cause) in [
        ("read_file", json!({ "repo": "other", "path": "a" }), "no repository `other`"),
        ("read_file", json!({ "repo": "../site", "path": "a" }), "`..`"),
        ("read_file", json!({ "repo": "site", "path": "b" }), "no file `b`"),
        ("read_file", json!({ "repo": "site", "path": "a", "at": "x" }), "commit `x`"),
        ("read_file", json!({ "repo": "site", "path": "a" }), "forge://site/files/a"),
        ("write_file", write(".git/config"), "refuses that path"),
        ("write_file", write("a/b"), "refuses that path"),
        ("create_branch", json!({ "repo": "site", "name": "a b" }), "not valid"),
        ("get_issue", json!({ "repo": "site", "number": 1 }), "no issue 1"),
        ("list_issues", json!({ "repo": "site", "cursor": "7" }), "cursor was altered"),
    ] {
        assert_has(&client.refusal(tool, arguments), cause);
    }
    assert_has(&complaint(forge(&root).args(["--toolsets", "isues"])), "Unknown toolset: `isues`");
}

#[test]
fn issues_come_in_pages_and_outlast_the_process() {
    let (root, _) = root_with(&[]);
    let mut client = Client::start(&mut forge(&root));
    for number in 1..=60 {
        let issue = json!({ "repo": "site", "title": format!("Bug {number}"), "text": "Broken." });
        assert_eq!(client.data("create_issue", issue)["number"], number);
    }
    client.data("set_issue_state", json!({ "repo": "site", "number": 2, "open": false }));
    client.data("comment_on_issue", json!({ "repo": "site", "number": 2, "text": "Fixed." }));

    let mut client = Client::start(&mut forge(&root));
    let first = client.data("list_issues", json!({ "repo": "site" }));
    let last = client.data("list_issues", json!({ "repo": "site", "cursor": first["nextCursor"] }));
    let items = [&first, &last].map(|page| page["items"].as_array().unwrap());
    let numbers: Vec<_> =
        items.into_iter().flatten().map(|it| it["number"].as_u64().unwrap()).collect();
    assert_eq!(numbers, (1..=60).filter(|it| *it != 2).collect::<Vec<_>>());
    assert_eq!(last.get("nextCursor"), None);
    assert_eq!(
        client.data("get_issue", json!({ "repo": "site", "number": 2 }))["comments"][1]["text"],
        "Fixed."
    );
}

#[test]
fn a_build_finds_faults_but_none_in_files_as_people_save_them() {
    let (root, _) = root_with(&[
        ("a.json", b"\xef\xbb\xbf{\r\n}\r\n\r\n"),
        ("b.toml", b"\xef\xbb\xbfa = 1\r\n\r\n"),
        ("c.json", b"{"),
        ("d.txt", b"one\r\n<<<<<<< ours\r\n"),
    ]);
    let mut client = Client::start(&mut forge(&root));
    assert_eq!(client.data("run_build", json!({ "repo": "site" }))["faults"], 2);
    let log = client.call("get_build_log", json!({ "repo": "site", "number": 1 }));
    assert_has(text(&log), "FAILED d.txt: line 2 has a conflict marker\nok a.json\nok b.toml\n");
}

#[test]
fn a_long_file_is_found_by_search_redacted_and_read_in_parts() {
    let line = |secret: &str| format!("token = {secret} # and a little more text\n");
    let (root, _) =
        root_with(&[("env", line(&format!("ghp_{}", "x".repeat(36))).repeat(100).as_bytes())]);
    let mut client =
        Client::start(forge(&root).args(["--search", "--read-only", "--result-budget", "2000"]));
    assert_eq!(
        names(&client.request("tools/list", json!({}))),
        ["call_read_tool", "read_more", "search_tools"]
    );
    let found = client.call("search_tools", json!({ "query": "contents of a file", "limit": 1 }));
    assert_eq!(text(&found).parse::<Value>().unwrap()[0]["name"], "read_file");

    let call = json!({ "name": "read_file", "arguments": { "repo": "site", "path": "env" } });
    let mut part = client.call("call_read_tool", call);
    let mut whole = text(&part).to_owned();
    while let Some(cursor) = part["content"][1]["text"].as_str().unwrap().split('"').nth(1) {
        part = client.call("read_more", json!({ "cursor": cursor }));
        whole += text(&part);
    }
    assert_eq!(whole, line("[secret]").repeat(100));
}

#[test]
fn on_http_the_url_narrows_and_the_key_signs() {
    let (root, _) = root_with(&[]);
    let server = Listening::start(forge(&root).args(["--http", "127.0.0.1:0"]));
    let list = |query| server.post(query, "demo-ada", "tools/list", json!({}));
    for query in ["?toolsets=issues&read_only=true", "?readOnly&toolset=issues&other=1"] {
        assert_eq!(names(&list(query).1["result"]), ["get_issue", "list_issues", "read_more"]);
    }
    assert_eq!(list("?toolsets=issues%2Cbuilds").1, list("?toolsets=issues&toolsets=builds").1);
    for (query, cause) in [
        ("?toolsets=isues", "has: builds, files"),
        ("?toolsets=", "Unknown toolset"),
        ("?read_only=yes", "`true` or `false`"),
    ] {
        let (status, reply) = list(query);
        assert_eq!(status, 400);
        assert_has(&reply.to_string(), cause);
    }

    let create = json!({ "name": "create_issue", "arguments": { "repo": "site", "title": "A", "text": "B" } });
    assert_has(
        &server.post("?read_only=1", "demo-ada", "tools/call", create.clone()).1.to_string(),
        "Unknown tool",
    );
    assert_eq!(server.post("", "demo-guest", "tools/call", create.clone()).0, 403);
    server.post("?toolsets=issues", "demo-ada", "tools/call", create);
    let get = json!({ "name": "get_issue", "arguments": { "repo": "site", "number": 1 } });
    let (_, reply) = server.post("", "demo-guest", "tools/call", get);
    assert_eq!(reply["result"]["structuredContent"]["comments"][0]["author"], "ada");
}

#[test]
fn records_of_format_1_open() {
    let (root, repository) = root_with(&[]);
    let sample: Value = include_str!("samples/forge-1.json").parse().unwrap();
    for (name, record) in sample.as_object().unwrap() {
        repository
            .reference(name, repository.blob(record.to_string().as_bytes()).unwrap(), false, "")
            .unwrap();
    }
    let (mut client, first) =
        (Client::start(&mut forge(&root)), json!({ "repo": "site", "number": 1 }));
    assert_eq!(client.data("get_issue", first.clone()), sample["refs/forge/issues/1"]["record"]);
    assert_eq!(text(&client.call("get_build_log", first)), "ok README.md\n");
}
