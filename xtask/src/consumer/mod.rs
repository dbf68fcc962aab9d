//! Uses Keel as an outsider does: from a crate of its own, through a git URL and through the
//! packages, and with `cargo install`.
//!
//! What comes from the git URL is resolved with no lock file, as a new user's crate is. So this
//! check fails when the registry's newest versions of the dependencies do not build together.

mod development;

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use mcp_client::{Client, Endpoint};
use serde_json::json;

use crate::{library::Library, process, spec::sample, workspace};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Install `notes` without the dependencies of the other examples, such as PostgreSQL and TLS,
    /// and `keel` with its lock file
    #[arg(long)]
    short: bool,
}

pub(crate) fn check(options: &Options) -> Result<()> {
    let scratch = workspace::scratch("consumer")?;
    let url = snapshot(&scratch.join("keel.git"))?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::create_dir(folder.join("src"))?;
    let manual = workspace::read(&workspace::root().join("docs/start.md"))?;
    fs::write(folder.join("src/main.rs"), first_block(&manual, "rust,no_run")?)?;
    let dependencies = first_block(&manual, "toml")?;

    let git = format!("{{ git = {} }}", json!(url));
    write_manifest(folder, &format!("[dependencies]\nkeel-mcp-protocol = {git}\n"))?;
    let count = ensure_tree_lacks(folder, &[], &["tokio"])?;
    println!("With the protocol alone: {count} packages, and no tokio.");

    write_manifest(folder, &format!("[dependencies]\nkeel-mcp-client = {git}\n"))?;
    let count = ensure_tree_lacks(folder, &[], &["keel-mcp-server", "axum"])?;
    println!("With the client alone: {count} packages, and no server or axum.");

    write_manifest(folder, &format!("[dependencies]\nkeel-mcp-gateway = {git}\n"))?;
    let count = ensure_tree_lacks(folder, &[], &["axum", "reqwest"])?;
    println!("With the gateway alone: {count} packages, and no axum or reqwest.");

    write_manifest(folder, &with_keel_from(&git, dependencies))?;
    let count = ensure_tree_lacks(folder, &[], &["axum", "hyper", "keel-mcp-client"])?;
    println!("With stdio alone: {count} packages, and no axum, hyper or client.");
    call_first_tool("the manual's server from git", build(folder)?)?;

    let patch = unpack_packages(folder, &scratch)?;
    let version = json!(env!("CARGO_PKG_VERSION")).to_string();
    // The server does not use it, but with it every package of a server is built.
    let http = format!("keel-mcp-transport-http = {version}\n");
    write_manifest(folder, &(with_keel_from(&version, dependencies) + &http + &patch))?;
    // Here the versions are the checkout's, which are mostly built already.
    fs::copy(workspace::root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    call_first_tool("the manual's server from the packages", build(folder)?)?;

    build_packaged_command(folder, &patch)?;

    ensure_notes_builds_little()?;
    call_first_tool("the installed `notes`", install_notes(folder, &url, options)?)?;
    development::check(&url, options)
}

/// Commits the working tree to a new repository, and gives its URL. Unlike the checkout's own,
/// that has the uncommitted changes, and is never shallow.
fn snapshot(repository: &Path) -> Result<String> {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(workspace::root()).env("GIT_DIR", repository).env_remove("GIT_INDEX_FILE");
        // With a fixed date the same files give the same commit, which cargo has built before.
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "xtask").env(format!("GIT_{role}_EMAIL"), "xtask");
            git.env(format!("GIT_{role}_DATE"), "2026-07-28T00:00:00Z");
        }
        process::output(git.args(arguments))
    };
    git(&["init", "--quiet", "--bare"])?;
    git(&["--work-tree=.", "add", "--all"])?;
    let tree = git(&["write-tree"])?;
    let commit = git(&["commit-tree", "--no-gpg-sign", "-m", "Snapshot", tree.trim()])?;
    git(&["update-ref", "HEAD", commit.trim()])?;
    Ok(format!("file://{}", repository.display()))
}

/// Packages the crates and unpacks them. Gives the table that puts them in the registry's place.
fn unpack_packages(folder: &Path, scratch: &Path) -> Result<String> {
    let libraries = Library::all(workspace::root())?;
    let mut package = workspace::cargo();
    package.args(["package", "--quiet", "--locked", "--allow-dirty", "--no-verify"]);
    package.args(libraries.iter().map(|library| format!("--package={}", library.name)));
    process::output(package.arg("--target-dir").arg(scratch))?;

    let mut patch = String::from("\n[patch.crates-io]\n");
    for Library { name, version, .. } in libraries {
        let file = scratch.join(format!("package/{name}-{version}.crate"));
        // A package's files all have one old date, which cargo would take for unchanged.
        process::output(Command::new("tar").arg("-xzmf").arg(file).current_dir(folder))?;
        patch += &format!("{name} = {{ path = \"{name}-{version}\" }}\n");
    }
    Ok(patch)
}

/// Builds the unpacked `keel`, and with it the packages of the client, the gateway and sign-in.
fn build_packaged_command(folder: &Path, patch: &str) -> Result<()> {
    let package = folder.join(concat!("keel-mcp-cli-", env!("CARGO_PKG_VERSION")));
    let manifest = workspace::read(&package.join("Cargo.toml"))?;
    let patch = patch.replace("path = \"", "path = \"../");
    fs::write(package.join("Cargo.toml"), format!("{manifest}\n[workspace]\n{patch}"))?;
    fs::copy(workspace::root().join("Cargo.lock"), package.join("Cargo.lock"))?;
    let keel = workspace::executable(cargo(&package).arg("build"), "keel")?;
    let version = process::output(Command::new(keel).arg("--version"))?;
    println!("From the packages: {}", version.trim());
    Ok(())
}

/// The code in a page's first block of this language.
fn first_block<'a>(page: &'a str, language: &str) -> Result<&'a str> {
    let block =
        page.split_once(&format!("```{language}\n")).and_then(|(_, rest)| rest.split_once("```"));
    Ok(block.with_context(|| format!("the manual has no block of `{language}`"))?.0)
}

/// The manual's table of dependencies, with `source` in place of each of Keel's paths.
fn with_keel_from(source: &str, dependencies: &str) -> String {
    let lines = dependencies.lines().map(|line| match line.split_once(" = ") {
        Some((name, _)) if name.starts_with("keel-") => format!("{name} = {source}\n"),
        _ => format!("{line}\n"),
    });
    lines.collect()
}

/// The profile is the workspace's for dependencies, so that those already built are used again.
fn write_manifest(folder: &Path, dependencies: &str) -> Result<()> {
    let manifest = format!(
        "[package]\nname = \"consumer\"\nedition = \"2024\"\n\n[workspace]\n\n\
         [profile.dev]\ndebug = false\n\n{dependencies}"
    );
    Ok(fs::write(folder.join("Cargo.toml"), manifest)?)
}

fn cargo(folder: &Path) -> Command {
    let mut cargo = workspace::cargo();
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", workspace::target());
    cargo
}

fn build(folder: &Path) -> Result<Command> {
    workspace::executable(cargo(folder).arg("build"), "consumer").map(Command::new)
}

fn install_notes(folder: &Path, url: &str, options: &Options) -> Result<Command> {
    let mut install = cargo(folder);
    install.args(["install", "--debug", "--git", url, "keel-examples", "--bin=notes"]);
    install.args(options.short.then_some("--no-default-features"));
    process::output(install.arg("--root").arg(folder))?;
    let mut notes = Command::new(folder.join("bin/notes"));
    notes.arg("--database").arg(folder.join("notes.db"));
    Ok(notes)
}

/// The README's first command must not build what only the other examples need.
fn ensure_notes_builds_little() -> Result<()> {
    let readme = workspace::read(&workspace::root().join("README.md"))?;
    let words = first_block(&readme, "sh")?.split_whitespace();
    let selection: Vec<_> = words.skip(2).take_while(|word| *word != "--bin").collect();
    let unwanted = ["jsonschema", "rhai", "rustls", "tokio-postgres"];
    let count = ensure_tree_lacks(workspace::root(), &selection, &unwanted)?;
    println!("The README's first command builds {count} crates.");
    Ok(())
}

/// Gives the number of packages that cargo builds with these options, if none of them is unwanted.
fn ensure_tree_lacks(folder: &Path, options: &[&str], unwanted: &[&str]) -> Result<usize> {
    let tree = ["tree", "--quiet", "--prefix=none", "--edges=normal,build"];
    let tree = process::output(cargo(folder).args(tree).args(options))?;
    let mut names: Vec<_> =
        tree.lines().skip(1).filter_map(|line| line.split(' ').next()).collect();
    names.sort_unstable();
    names.dedup();
    ensure!(names.contains(&"keel-mcp-protocol"), "Keel is not in this tree:\n{tree}");
    let found: Vec<_> = unwanted.iter().filter(|name| names.contains(name)).collect();
    ensure!(found.is_empty(), "the crate builds {found:?}");
    Ok(names.len())
}

#[tokio::main(flavor = "current_thread")]
async fn call_first_tool(name: &str, server: Command) -> Result<()> {
    let client = Client::builder("consumer", "1.0.0").connect(Endpoint::command(server)).await?;
    let tools = client.list_tools().await?;
    let tool = tools.first().with_context(|| format!("{name} has no tool"))?;
    let result = client.call_tool(&tool.name, sample(&tool.input_schema)).await?;
    let text = result.first_text().filter(|_| !result.failed());
    let text = text.with_context(|| format!("{name} answers {result:?}"))?;
    println!("In {name}, the tool {} answers {text:?}.", tool.name);
    client.close().await;
    Ok(())
}
