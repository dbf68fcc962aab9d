//! `keel install`: adds a server to a host's file, or removes it. This file has the order of steps.

mod document;
mod entry;
mod file;
mod host;
mod launch;
mod name;
mod options;
mod paths;
mod trial;

use std::path::{self, Path, PathBuf};

pub(crate) use self::options::Install;
use self::{
    document::Document, entry::Entry, file::HostFile, host::Host, launch::Launch, trial::Answer,
};
use crate::{arguments, failure::Failure, plain_name, terminal};

pub(crate) async fn run(options: &Install) -> Result<(), Failure> {
    let path = locate(options)?;
    if options.remove { remove(&path, options) } else { install(&path, options).await }
}

async fn install(path: &Path, options: &Install) -> Result<(), Failure> {
    let host = options.host;
    let (_, document) = read(path, host)?;
    let (launch, label) = Launch::from_options(options)?;
    let entry = entry_for(&launch, options)?;
    if let Some(name) = &options.name
        && !plain_name::is_plain(name)
        && document.entry(name).is_none()
    {
        return Err(Failure::usage("a name may have only ASCII letters, digits, `-` and `_`"));
    }
    let choose = |label: &str, document: &Document| choose_name(label, &entry, document, options);
    let known_name = match label {
        Some(label) => Some(choose(&label, &document)?),
        None => options.name.clone(),
    };

    // For Claude Desktop, the URL itself is tried: a gateway answers even if its upstream does not.
    let direct = Entry::new(&launch, host).map_err(Failure::Usage)?;
    let answer = trial::run(&direct, (&document, known_name.as_deref()), path, options).await?;

    // The trial may have taken long, and a running host writes to its file too.
    let (file, document) = read(path, host)?;
    let name = match (known_name, &answer) {
        (Some(name), _) => name,
        (None, Answer::Ready(Some(own))) => choose(own, &document)?,
        (None, _) => choose(&launch.label(), &document)?,
    };
    let old = document.entry(&name);
    let change = entry.change_from(old);
    let edited = document.with(&name, &change).map_err(|it| unreadable(path, it))?;
    if edited.text() == document.text() {
        terminal::note(format_args!("`{name}` is already in {}.", path.display()));
    } else {
        let done = if old.is_some() { "Updated" } else { "Added" };
        save((&file, path), (&document, &edited), &name, done, options)?;
    }
    if !change.remove.is_empty() {
        let lost = change.remove.join("`, `");
        terminal::note(format_args!("The old entry's `{lost}` cannot stay with this server."));
    }
    for header in old.map(|old| entry.headers_lost_from(old)).unwrap_or_default() {
        terminal::note(format_args!("The old entry's header `{header}` is gone; give it again."));
    }
    if old.is_some_and(|it| it["disabled"] == true || it["enabled"] == false) {
        terminal::note("The entry is turned off in the file, and stays so.");
    }
    advise(&launch, &answer, options);
    Ok(())
}

fn remove(path: &Path, options: &Install) -> Result<(), Failure> {
    let (file, document) = read(path, options.host)?;
    let name = match &options.name {
        Some(name) => name.clone(),
        None => {
            let (launch, _) = Launch::from_options(options).map_err(|failure| match failure {
                Failure::Usage(cause) => {
                    Failure::Usage(format!("{cause}; name the entry with `--name`"))
                }
                other => other,
            })?;
            let entry = entry_for(&launch, options)?;
            let same = document.entries().filter(|(_, old)| entry.names_same_server_as(old));
            match Vec::from_iter(same.map(|(name, _)| name)).as_slice() {
                [] => {
                    terminal::note(format_args!("{} has no such server.", path.display()));
                    return Ok(());
                }
                &[name] => name.into(),
                names => {
                    let names = names.join(", ");
                    return Err(Failure::Usage(format!("choose one with `--name`: {names}")));
                }
            }
        }
    };
    if document.entry(&name).is_none() {
        let nearest = arguments::nearest(&name, document.entries().map(|(name, _)| name));
        terminal::note(format_args!("{} has no `{name}`{nearest}", path.display()));
        return Ok(());
    }
    let edited = document.without(&name).map_err(|it| unreadable(path, it))?;
    save((&file, path), (&document, &edited), &name, "Removed", options)
}

fn locate(options: &Install) -> Result<PathBuf, Failure> {
    let host = options.host;
    let path = match &options.file {
        Some(file) => Ok(file.clone()),
        None if options.project => (host.project_file().map(PathBuf::from))
            .ok_or_else(|| format!("{host} has no file for a project")),
        None => host.user_file().ok_or_else(|| "there is no home folder; give `--file`".into()),
    };
    path::absolute(path.map_err(Failure::Usage)?).map_err(Failure::usage)
}

fn read(path: &Path, host: Host) -> Result<(HostFile, Document), Failure> {
    let file = HostFile::read(path).map_err(|it| unreadable(path, it))?;
    let document =
        Document::read(host.format(), file.bytes()).map_err(|it| unreadable(path, it))?;
    Ok((file, document))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::Usage(format!("{}: {cause} (the file is left as it is)", path.display()))
}

fn entry_for(launch: &Launch, options: &Install) -> Result<Entry, Failure> {
    launch.for_host(options).and_then(|it| Entry::new(&it, options.host)).map_err(Failure::Usage)
}

/// A name that the user did not choose must not hand another server's entry to this one.
fn choose_name(
    label: &str,
    entry: &Entry,
    document: &Document,
    options: &Install,
) -> Result<String, Failure> {
    if let Some(name) = &options.name {
        return Ok(name.clone());
    }
    let name = name::derive(label, options.host)
        .ok_or_else(|| Failure::usage("give the entry a name with `--name`"))?;
    match document.entry(&name) {
        Some(old) if !entry.names_same_server_as(old) => Err(Failure::Usage(format!(
            "{} has another server named `{name}`. Replace it with `--name {name}`, or give \
             another name",
            options.host
        ))),
        _ => Ok(name),
    }
}

fn save(
    (file, path): (&HostFile, &Path),
    (old, new): (&Document, &Document),
    name: &str,
    done: &str,
    options: &Install,
) -> Result<(), Failure> {
    let path = path.display().to_string();
    if options.dry_run {
        return terminal::print(&old.diff(new, name, &path));
    }
    let backup = file
        .replace(new.text())
        .map_err(|cause| Failure::Refused(format!("{path} was not written: {cause}")))?;
    terminal::note(format_args!("{done} `{name}` in {path}."));
    backup.inspect(|it| terminal::note(format_args!("The earlier file is {}.", it.display())));
    terminal::note(format_args!("If {} is running, restart it.", options.host));
    Ok(())
}

/// Says what the trial cannot show.
fn advise(launch: &Launch, answer: &Answer, options: &Install) {
    let host = options.host;
    let is_desktop = host == Host::ClaudeDesktop;
    match answer {
        Answer::NeedsSignIn if is_desktop => {
            terminal::note("The server asks for a sign-in. Run `keel login` with its `--url`.");
        }
        Answer::NeedsSignIn => terminal::note(format_args!(
            "The server asks for a sign-in. Do that in {host}, or give a valid key with `--header`."
        )),
        Answer::Ready(_) => {}
    }
    if options.server.ca_file.is_some() && !is_desktop {
        terminal::note(format_args!("An entry has no `--ca-file`, so have {host} trust it too."));
    }
    if is_desktop && matches!(launch, Launch::Stdio(program) if program.needs_path()) {
        terminal::note(
            "The program is a script that looks for its interpreter on PATH. If Claude Desktop \
             cannot start it, add `--env PATH=\"$PATH\"`.",
        );
    }
    if options.project && matches!(host, Host::ClaudeCode | Host::Codex | Host::Gemini) {
        terminal::note(format_args!("{host} uses a project's servers only once you trust them."));
    }
}
