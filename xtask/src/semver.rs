//! Compares the public API with that of each release, and fails on any change that breaks users.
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

use crate::{library::Library, process, release, workspace};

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
    let rustdoc = write_rustdoc(&scratch)?;
    let new = scratch.join("new");
    describe(workspace::cargo_into(&new), &rustdoc)?;
    for revision in release::ALL {
        let (baseline, old) = (release::check_out(revision)?, scratch.join(revision));
        describe(release::cargo(&baseline, &old), &rustdoc)?;
        let faults = breaks(&tool, &Library::all(&baseline)?, &old, &new)?;
        ensure!(faults.is_empty(), "since {revision}: {}", faults.join("; "));
        println!("{TOOL} finds no breaking change since {revision}, and no feature is lost.");
    }
    Ok(())
}

/// `old` and `new` are the folders in which the release and the checkout are described.
fn breaks(tool: &Path, released: &[Library], old: &Path, new: &Path) -> Result<Vec<String>> {
    let libraries = Library::all(workspace::root())?;
    let mut faults = Vec::new();
    for promised in released {
        let name = &promised.name;
        let Some(library) = libraries.iter().find(|library| library.name == *name) else {
            faults.push(format!("{name} is gone"));
            continue;
        };
        faults.extend(lost_features(promised, library));
        let Some(crate_name) = promised.crate_name() else { continue };
        let json = format!("doc/{crate_name}.json");
        if !is_compatible(tool, name, &old.join(&json), &new.join(&json))? {
            faults.push(format!("{name} fails {TOOL}"));
        }
    }
    Ok(faults)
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

/// A rustdoc that may write JSON, which is unstable. If cargo itself had the variable, it would
/// compile most dependencies again.
fn write_rustdoc(scratch: &Path) -> Result<PathBuf> {
    let script = scratch.join("rustdoc");
    fs::write(&script, "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n")?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    Ok(script)
}

/// Has rustdoc describe each library of a workspace, in a JSON file.
fn describe(mut cargo: Command, rustdoc: &Path) -> Result<()> {
    let flags = "-Zunstable-options --output-format=json --cap-lints=allow \
        --document-private-items --document-hidden-items";
    cargo.env("RUSTDOC", rustdoc).env("RUSTDOCFLAGS", flags);
    // There are no examples, but asking for them gives the dependencies the features that they
    // have under `cargo clippy --all-targets`, so that the two share them.
    cargo.args(["doc", "--locked", "--workspace", "--all-features", "--no-deps"]);
    process::output(cargo.args(["--lib", "--examples"])).map(drop)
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
