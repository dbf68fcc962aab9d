//! The servers that are compared, and building them.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Server {
    Floor,
    Flymcprust,
    Rmcp,
    TowerMcp,
    Keel,
}

/// Which of an SDK's programs a row measures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Server,
    Client,
}

impl Server {
    pub(crate) const ALL: [Self; 5] =
        [Self::Floor, Self::Flymcprust, Self::Rmcp, Self::TowerMcp, Self::Keel];

    pub(crate) fn is_peer(self) -> bool {
        !matches!(self, Self::Floor | Self::Keel)
    }

    pub(crate) fn build(self, role: Role) -> Result<PathBuf> {
        let suffix = if role == Role::Client { "-client" } else { "" };
        let package = format!("bench-{self}{suffix}").to_lowercase();
        build(&package, &package)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Floor => "Floor",
            Self::Flymcprust => "flymcprust",
            Self::Rmcp => "rmcp",
            Self::TowerMcp => "tower-mcp",
            Self::Keel => "Keel",
        })
    }
}

/// Alone, since cargo would give packages that are built together each other's features.
pub(crate) fn build(package: &str, binary: &str) -> Result<PathBuf> {
    let target = target().join("bench");
    run(cargo(&target).args(["build", "--release", "--package", package, "--bin", binary]))?;
    Ok(target.join("release").join(binary))
}

/// Builds Keel's server beside the main workspace's debug build, to reuse what that compiled.
pub(crate) fn build_for_check() -> Result<PathBuf> {
    let packages = ["--package=bench-keel", "--package=bench-reuse"];
    run(cargo(&target()).arg("build").args(packages).arg("--features=bench-reuse/server"))?;
    Ok(target().join("debug/bench-keel"))
}

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the driver is inside its workspace")
}

pub(crate) fn main_workspace() -> &'static Path {
    workspace().ancestors().nth(2).expect("the workspace is inside xtask")
}

/// The main workspace's target folder.
pub(crate) fn target() -> PathBuf {
    main_workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub(crate) fn cargo(target: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace()).env("CARGO_TARGET_DIR", target);
    cargo
}

/// Runs a command, and gives its output.
pub(crate) fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(std::io::stderr()).output();
    let output = output.with_context(|| format!("starting {program}"))?;
    ensure!(output.status.success(), "{program} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
