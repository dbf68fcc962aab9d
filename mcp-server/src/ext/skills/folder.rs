//! Finds what a folder of skills holds, without leaving it.

use std::{collections::BTreeMap, path::Path};

use walkdir::{DirEntry, WalkDir};

use super::{
    SkillError,
    skill::{MANIFEST, NO_SKILL, Source, Tree},
};

/// Symbolic links can make a small folder look endless.
const MAX_ENTRIES: usize = 100_000;

/// The skills that have no fault, and the faults of the others.
pub(super) fn load(folder: &Path) -> Result<(Tree, Vec<SkillError>), SkillError> {
    let (tree, faults) = Tree::load(list(folder)?);
    if !tree.skills.is_empty() || !faults.is_empty() {
        return Ok((tree, faults));
    }
    // A `SKILL.md` that is found now is under a folder that was passed over, as in
    // `.agents/skills`.
    let mut entries =
        WalkDir::new(folder).sort_by_file_name().into_iter().take(MAX_ENTRIES).flatten();
    let hint = entries.find(|entry| entry.file_name() == MANIFEST).map(|entry| {
        format!(
            ". {} is passed over, since a folder above it begins with a dot; name that folder",
            entry.path().display()
        )
    });
    Err(SkillError::new(folder.display(), NO_SKILL.to_owned() + &hint.unwrap_or_default()))
}

/// Every file and folder, by its path in the URIs.
fn list(folder: &Path) -> Result<Vec<(String, Source)>, SkillError> {
    let root = folder.canonicalize().map_err(|it| SkillError::new(folder.display(), it))?;
    // A skill's path ends in its name, so a folder that is a skill keeps its own.
    let own_name = folder.file_name().or(root.file_name());
    let prefix = Path::new(own_name.filter(|_| root.join(MANIFEST).exists()).unwrap_or_default());

    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));
    let mut found = BTreeMap::new();
    while let Some(entry) = walk.next() {
        let (place, source) = match entry {
            Ok(entry) if entry.depth() == 0 => continue,
            Ok(entry) => {
                let source = source_of(&entry, &root);
                if source.is_err() && entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                (entry.into_path(), source)
            }
            Err(error) => match error.path().filter(|_| error.depth() > 0) {
                // Broken hidden links, such as an editor's lock file, are ignored.
                Some(place) if is_hidden(place) => continue,
                Some(place) => (place.to_owned(), Err(error.to_string())),
                None => return Err(SkillError::new(folder.display(), error)),
            },
        };
        if found.len() == MAX_ENTRIES {
            let problem = format!("it is past the limit of {MAX_ENTRIES} files and folders");
            return Err(SkillError::new(folder.display(), problem));
        }
        let relative = prefix.join(place.strip_prefix(folder).unwrap_or(&place));
        let parts: Vec<_> = relative.iter().map(|part| part.to_string_lossy()).collect();
        let faulty = |problem| Source::Faulty(SkillError::new(place.display(), problem));
        // A folder that cannot be read comes twice, the second time as its error.
        found.insert(parts.join("/"), source.unwrap_or_else(faulty));
    }
    Ok(found.into_iter().collect())
}

fn source_of(entry: &DirEntry, root: &Path) -> Result<Source, String> {
    if entry.path_is_symlink()
        && !entry.path().canonicalize().map_err(|error| error.to_string())?.starts_with(root)
    {
        return Err("this link leads out of the skills folder; copy its target instead".into());
    }
    match entry.file_type() {
        _ if entry.file_name().to_str().is_none() => {
            Err("its name is not Unicode; rename it".into())
        }
        kind if kind.is_dir() => Ok(Source::Folder),
        kind if kind.is_file() => Ok(Source::File(entry.path().to_owned())),
        _ => Err("it is neither a file nor a folder".into()),
    }
}

/// Running a skill's script must not change its manifest, which would revoke approvals.
fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "__pycache__")
}
