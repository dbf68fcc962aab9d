//! Numbered records in a repository itself. Each is a blob of JSON, which a reference such as
//! `refs/forge/issues/7` points to. So they need no database, and `git clone --mirror` copies them.

use git2::{ErrorCode, Oid, Repository};
use mcp_server::ToolError;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{git, repositories::PAGE_ITEMS};

const FORMAT: u32 = 1;

pub(crate) trait Record: Serialize + DeserializeOwned {
    /// What one is called. With an `s`, it is part of the reference.
    const KIND: &str;
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    record: T,
}

fn reference<T: Record>(number: impl std::fmt::Display) -> String {
    format!("refs/forge/{}s/{number}", T::KIND)
}

fn find<T: Record>(repository: &Repository, number: usize) -> Result<Option<(T, Oid)>, ToolError> {
    let id = match repository.refname_to_id(&reference::<T>(number)) {
        Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
        id => id?,
    };
    let stored: Stored<serde_json::Value> =
        serde_json::from_slice(repository.find_blob(id)?.content())?;
    if stored.format != FORMAT {
        return Err(ToolError::user(format!(
            "The {} {number} needs a newer version of forge.",
            T::KIND
        )));
    }
    Ok(Some((serde_json::from_value(stored.record)?, id)))
}

fn missing<T: Record>(number: usize) -> ToolError {
    ToolError::user(format!("There is no {} {number}.", T::KIND))
}

fn write(repository: &Repository, record: &impl Record) -> Result<Oid, ToolError> {
    Ok(repository.blob(&serde_json::to_vec(&Stored { format: FORMAT, record })?)?)
}

pub(crate) fn get<T: Record>(repository: &Repository, number: usize) -> Result<T, ToolError> {
    Ok(find(repository, number)?.ok_or_else(|| missing::<T>(number))?.0)
}

/// Stores the record that `make` gives for the next number. Numbers begin at 1, and have no gaps.
pub(crate) fn add<T: Record>(
    repository: &Repository,
    make: impl FnOnce(usize) -> T,
) -> Result<T, ToolError> {
    let number = repository.references_glob(&reference::<T>("*"))?.count() + 1;
    let record = make(number);
    let id = write(repository, &record)?;
    repository.reference(&reference::<T>(number), id, false, "").map_err(git::write_error)?;
    Ok(record)
}

/// It fails if another change came between, so none is lost.
pub(crate) fn change<T: Record>(
    repository: &Repository,
    number: usize,
    edit: impl FnOnce(&mut T),
) -> Result<T, ToolError> {
    let (mut record, before) = find(repository, number)?.ok_or_else(|| missing::<T>(number))?;
    edit(&mut record);
    let id = write(repository, &record)?;
    repository
        .reference_matching(&reference::<T>(number), id, true, before, "")
        .map_err(git::write_error)?;
    Ok(record)
}

/// One page of the records that `keep` accepts, from `start` on, and where the next page begins.
pub(crate) fn page<T: Record>(
    repository: &Repository,
    start: usize,
    keep: impl Fn(&T) -> bool,
) -> Result<(Vec<T>, Option<usize>), ToolError> {
    let (mut page, mut number) = (Vec::new(), start);
    while let Some((record, _)) = find(repository, number)? {
        if keep(&record) {
            if page.len() == PAGE_ITEMS {
                return Ok((page, Some(number)));
            }
            page.push(record);
        }
        number += 1;
    }
    Ok((page, None))
}
