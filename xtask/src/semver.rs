//! Compares the public API with that of the last release, and fails on any change that breaks users.
//!
//! cargo-semver-checks is given rustdoc's JSON. Left to make that itself, it would compile the
//! dependencies twice for each crate.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{library::Library, process, workspace};

/// The release whose API is promised.
const BASELINE: &str = "982e578429b6";

const TOOL: &str = "cargo-semver-checks";
const TOOL_VERSION: &str = "0.51.0";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only build cargo-semver-checks, into the target folder
    #[arg(long)]
    install: bool,
}

pub(crate) fn check(options: &Options) -> Result<()> {
    let home = workspace::target().join(format!("{TOOL}-{TOOL_VERSION}"));
    if options.install {
        return install(&home);
    }
    let tool = home.join("bin").join(TOOL);
    ensure!(tool.is_file(), "{TOOL} is missing; run `cargo xtask semver --install`");

    let scratch = workspace::scratch("semver")?;
    let baseline = check_out_baseline(&scratch)?;
    let rustdoc = write_rustdoc(&scratch)?;
    let new = describe(workspace::cargo(), &rustdoc, &scratch.join("new"))?;
    let mut cargo = workspace::cargo();
    // Cargo would take the two workspaces' crates for the same ones, and reuse one as the other.
    // Under a wrapper, even one that does nothing, it keeps them apart.
    cargo.current_dir(&baseline).env("RUSTC_WORKSPACE_WRAPPER", "env");
    let old = describe(cargo, &rustdoc, &scratch.join("old"))?;

    let libraries = Library::all(workspace::root())?;
    let mut faults = Vec::new();
    for promised in Library::all(&baseline)? {
        let name = &promised.name;
        let Some(library) = libraries.iter().find(|library| library.name == *name) else {
            faults.push(format!("{name} is gone"));
            continue;
        };
        faults.extend(lost_features(&promised, library));
        let json = format!("{}.json", promised.crate_name());
        if !is_compatible(&tool, name, &old.join(&json), &new.join(&json))? {
            faults.push(format!("{name} fails {TOOL}"));
        }
    }
    ensure!(faults.is_empty(), "since {BASELINE}: {}", faults.join("; "));
    println!("{TOOL} finds no breaking change since {BASELINE}, and no feature is lost.");
    Ok(())
}

/// Unoptimized, against its own profile: that saves far more time than its one run loses.
fn install(home: &Path) -> Result<()> {
    let mut cargo = workspace::cargo();
    cargo.args(["install", TOOL, "--version", TOOL_VERSION, "--locked", "--debug"]);
    for setting in ["opt-level=0", "debug=false", "debug-assertions=false"] {
        cargo.arg(format!("--config=profile.dev.{setting}"));
        cargo.arg(format!("--config=profile.dev.package.'*'.{setting}"));
    }
    // Its own target folder, so that it holds up no other build.
    cargo.arg("--root").arg(home).arg("--target-dir").arg(home.join("build"));
    process::output(&mut cargo).map(drop)
}

fn check_out_baseline(scratch: &Path) -> Result<PathBuf> {
    let folder = scratch.join("baseline");
    fs::create_dir(&folder)?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(workspace::root()).env("GIT_INDEX_FILE", scratch.join("index"));
        process::output(git.arg("--work-tree").arg(&folder).args(arguments))
    };
    git(&["read-tree", BASELINE])
        .with_context(|| format!("this clone lacks {BASELINE}; fetch the whole history"))?;
    git(&["checkout-index", "--all"])?;
    Ok(folder)
}

/// A rustdoc that may write JSON, which is unstable. If cargo itself had the variable, it would
/// compile most dependencies again.
fn write_rustdoc(scratch: &Path) -> Result<PathBuf> {
    let script = scratch.join("rustdoc");
    fs::write(&script, "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n")?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    Ok(script)
}

/// Has rustdoc describe each library of a workspace, and gives the folder of the JSON files.
fn describe(mut cargo: Command, rustdoc: &Path, output: &Path) -> Result<PathBuf> {
    let flags = "-Zunstable-options --output-format=json --cap-lints=allow \
        --document-private-items --document-hidden-items";
    cargo.env("RUSTDOC", rustdoc).env("RUSTDOCFLAGS", flags);
    cargo.env("CARGO_TARGET_DIR", output).env("CARGO_BUILD_BUILD_DIR", workspace::target());
    // There are no examples, but asking for them gives the dependencies the features that they
    // have under `cargo clippy --all-targets`, so that the two share them.
    cargo.args(["doc", "--locked", "--workspace", "--all-features", "--no-deps"]);
    process::output(cargo.args(["--lib", "--examples"]))?;
    Ok(output.join("doc"))
}

fn is_compatible(tool: &Path, name: &str, old: &Path, new: &Path) -> Result<bool> {
    let mut compare = Command::new(tool);
    // By default a new major version would excuse anything.
    compare.args(["semver-checks", "--release-type=minor", "--color=never", "--package", name]);
    compare.arg("--baseline-rustdoc").arg(old).arg("--current-rustdoc").arg(new);
    let output = compare.stderr(Stdio::inherit()).output().context(TOOL)?;
    print!("{}", String::from_utf8_lossy(&output.stdout));
    // It only warns of some breaks, such as a new order of variants under a derived `PartialOrd`.
    Ok(output.status.success() && output.stdout.trim_ascii().is_empty())
}

/// Rustdoc's JSON says nothing of features, so the tool cannot see these.
fn lost_features(old: &Library, new: &Library) -> Vec<String> {
    let mut faults = Vec::new();
    for (feature, enabled) in &old.features {
        let Some(kept) = new.features.get(feature) else {
            faults.push(format!("{} lost the feature `{feature}`", old.name));
            continue;
        };
        let lost = enabled.iter().filter(|it| old.features.contains_key(*it) && !kept.contains(it));
        faults.extend(lost.map(|it| format!("`{feature}` of {} lost `{it}`", old.name)));
    }
    faults
}
