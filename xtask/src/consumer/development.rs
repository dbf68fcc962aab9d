//! A new user's first minutes: installs `keel` from a git URL, makes a crate with it, tests and calls
//! that, and edits it under `keel dev`.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};

use super::{Options, cargo, ensure_tree_lacks};
use crate::{
    node,
    process::{self, Process},
    workspace,
};

pub(super) fn check(url: &str, options: &Options) -> Result<()> {
    // It is not inside the other crate of this check, whose manifest cargo would read.
    let root = tempfile::tempdir()?;
    let mut install = cargo(root.path());
    install.args(["install", "--debug", "--git", url, "keel-mcp-cli"]);
    process::output(
        install.args(options.short.then_some("--locked")).arg("--root").arg(root.path()),
    )?;

    let (program, folder) = (root.path().join("bin/keel"), root.path().join("mon café"));
    let keel = || {
        let mut keel = Command::new(&program);
        keel.env("KEEL_HOME", root.path()).env("KEEL_TOKEN_STORE", "file");
        keel
    };
    process::output(keel().arg("new").arg(&folder))?;
    let manifest = workspace::read(&folder.join("Cargo.toml"))?;
    ensure!(manifest.contains(&format!("git = \"{url}\", rev = ")), "it depends on:\n{manifest}");

    process::output(cargo(&folder).args(["fmt", "--check"]))?;
    ensure_tree_lacks(&folder, &[], &["jsonschema", "regex-automata"])?;
    let own_tests = folder.join("src/tests.rs");
    fs::write(&own_tests, workspace::read(&own_tests)? + include_str!("rules.rs.in"))?;
    let tests = process::output(cargo(&folder).arg("test"))?;
    ensure!(!tests.contains("running 0 tests"), "the new crate has no test");
    let server = workspace::executable(cargo(&folder).arg("build"), "mon-cafe")?;
    send_message(keel().args(CALL).arg("--").arg(&server))?;
    let log = fs::File::create(root.path().join("server.log"))?;
    let (_running, address) = Process::serve_http(&server, log)?;
    send_message(keel().args(CALL).args(["--url", &address]))?;
    println!("A crate from `keel new` passes its tests, and answers on stdio and on HTTP.");

    edit_under_dev(&program, &folder)
}

const CALL: [&str; 6] =
    ["call", "send_message", "to=Ada", "text=Hello", "--answer", r#"{"confirm":true}"#];

fn send_message(call: &mut Command) -> Result<()> {
    let reply = process::output(call)?;
    ensure!(reply == "Sent to Ada.\n", "the new crate answers {reply:?}");
    Ok(())
}

fn edit_under_dev(keel: &Path, folder: &Path) -> Result<()> {
    let mut script = node::Project::install()?.script("dev/main.mjs");
    script.arg(keel).arg(folder).env("CARGO_TARGET_DIR", workspace::target());
    process::run(&mut script, Duration::from_secs(900))
}
