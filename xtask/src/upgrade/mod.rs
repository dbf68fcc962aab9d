//! Runs a server built from the last release beside one built from this tree, on one store, as in
//! a rolling deploy. Every trial runs on both databases, and with each server as the first.

pub(crate) mod fixture;
mod job;
mod live;
mod replica;
mod sessions;
mod stopped;

use std::{
    ffi::OsString,
    fs::{self, File},
    path::Path,
    time::Instant,
};

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::replica::{Build, Replica};
use crate::{database::Database, workspace};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use only this store
    #[arg(long)]
    store: Option<Store>,
    /// Run only these
    trials: Vec<Trial>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Store {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Trial {
    Questions,
    BusinessKeys,
    LiveHolder,
    Cancellation,
    Crash,
    LargeCrash,
    Deploy,
    LostWork,
    Sessions,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn check(options: &Options) -> Result<()> {
    let (old, new) = (Build::of_release()?, Build::of_this_tree()?);
    let scratch = workspace::scratch("upgrade")?;
    let trials = if options.trials.is_empty() { Trial::value_variants() } else { &options.trials };
    for &store in options.store.as_ref().map_or(Store::value_variants(), std::slice::from_ref) {
        for builds in [[&old, &new], [&new, &old]] {
            let folder = scratch.join(format!("{store:?}-{}-first", builds[0].label));
            fs::create_dir(&folder)?;
            let failed = || format!("the logs and ledgers are in {}", folder.display());
            run(trials, store, builds, &folder).await.with_context(failed)?;
        }
    }
    Ok(())
}

/// The first of the builds makes the store's tables, and begins each trial's work.
async fn run(trials: &[Trial], store: Store, builds: [&Build; 2], folder: &Path) -> Result<()> {
    let database = match store {
        Store::Postgres => {
            Some(Database::create(File::create(folder.join("postgres.log"))?).await?)
        }
        Store::Sqlite => None,
    };
    let place: OsString =
        database.as_ref().map_or(folder.join("store.db").into(), |it| it.url.clone().into());
    let a = &mut Replica::start(builds[0], place.clone(), folder).await?;
    let b = &mut Replica::start(builds[1], place, folder).await?;
    for trial in trials {
        let name = format!("{store:?}, from {} to {}: {trial:?}", a.label(), b.label());
        let began = Instant::now();
        let outcome = match trial {
            Trial::Questions => live::questions(a, b).await,
            Trial::BusinessKeys => live::business_keys(a, b).await,
            Trial::LiveHolder => live::holder(a, b).await,
            Trial::Cancellation => live::cancellation(a, b).await,
            Trial::Crash => stopped::crash(a, b).await,
            Trial::LargeCrash => stopped::large_crash(a, b).await,
            Trial::Deploy => stopped::deploy(a, b).await,
            Trial::LostWork => stopped::lost_work(a, b).await,
            Trial::Sessions => sessions::trial(a, b).await,
        };
        outcome.with_context(|| format!("{name} failed"))?;
        println!("{name} passed in {:.1?}", began.elapsed());
    }
    Ok(())
}
