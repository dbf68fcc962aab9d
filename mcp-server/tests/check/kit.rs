//! The test kit's assertion.

use std::{env, process::Command};

use mcp_server::{Resource, Server, Tool, check::Definitions, testing::TestClient};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/check/samples/definitions-1.json");
/// Tells a copy of this program which file to use.
const FILE_VARIABLE: &str = "CHECK_TEST_FILE";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Search {
    /// Words to find.
    query: String,
}

fn client(name: &str, scope: &str) -> TestClient {
    let search = Tool::new(name, |it: Search| async move { it.query });
    let server = Server::builder("notes", "1.0.0")
        .scope_implies("read", ["peek"])
        .tool(search.description("Finds notes.").read_only(true).scopes([scope]))
        .resource(Resource::new("notes://index", "index", |_| async { "" }));
    TestClient::new(&server.build().unwrap())
}

/// A copy, so that a run with `KEEL_SAVE=1` cannot change the sample.
async fn assert_against_sample(client: TestClient) {
    let copy = tempfile::NamedTempFile::new().unwrap();
    std::fs::copy(SAMPLE, &copy).unwrap();
    client.assert_definitions(&copy).await;
}

#[tokio::test]
async fn the_same_server_passes_and_so_does_an_implied_scope() {
    assert_against_sample(client("search", "read")).await;
    assert_against_sample(client("search", "peek")).await;
}

#[tokio::test]
#[should_panic = "breaking: tool `search`: needed the scopes [read], and now needs [write]"]
async fn a_new_scope_fails() {
    assert_against_sample(client("search", "write")).await;
}

#[tokio::test]
#[should_panic = "breaking: tool `search`: is gone"]
async fn a_new_name_fails() {
    assert_against_sample(client("find", "read")).await;
}

#[tokio::test]
async fn the_file_is_created_only_when_asked_for() {
    if let Some(file) = env::var_os(FILE_VARIABLE) {
        return client("search", "read").assert_definitions(file).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("saved.json");
    let run = |save| {
        let mut copy = Command::new(env::current_exe().unwrap());
        copy.arg("the_file_is_created_only_when_asked_for");
        copy.env(FILE_VARIABLE, &file).env("KEEL_SAVE", save).output().unwrap()
    };
    let refused = run("");
    let said = String::from_utf8_lossy(&[refused.stdout, refused.stderr].concat()).into_owned();
    assert!(said.contains("To create it, run this test with KEEL_SAVE=1") && !file.exists());
    assert!(run("1").status.success());
    let [saved, sample] = [&*file, SAMPLE.as_ref()].map(|it| Definitions::load(it).unwrap());
    assert_eq!(crate::changes(&sample, &saved), [""; 0]);
}
