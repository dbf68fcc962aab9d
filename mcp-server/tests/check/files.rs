//! The file of saved definitions.

use std::fs;

use mcp_server::check::Definitions;
use serde_json::json;

use crate::tools;

const SAMPLE: &str = include_str!("samples/definitions-1.json");

#[test]
fn the_sample_is_saved_again_as_it_was_however_an_editor_left_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("définitions 1.json");
    let sample = SAMPLE.replace("\r\n", "\n");
    for text in [sample.clone(), format!("\u{feff}\r\n{}", sample.replace('\n', "\r\n\r\n"))] {
        fs::write(&path, text).unwrap();
        Definitions::load(&path).unwrap().save(&path).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), sample);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn the_servers_order_does_not_show() {
    let folder = tempfile::tempdir().unwrap();
    let (a, b, path) = (json!({"name": "a"}), json!({"name": "b"}), folder.path().join("saved"));
    let [first, second] = [json!([a, 7, b]), json!([b, a, 7])].map(|entries| {
        tools(entries).save(&path).unwrap();
        fs::read_to_string(&path).unwrap()
    });
    assert_eq!(first, second);
}

#[test]
fn a_faulty_file_is_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.json");
    for (text, cause) in [
        ("{\n<<<<<<< HEAD".into(), "line 2 column 1"),
        ("{\"tools\": []}".into(), "it has no `format`"),
        (SAMPLE.replace("\"format\": 1", "\"format\": 2"), "its `format` is 2"),
        (SAMPLE.replacen("\"prompts\"", "\"promts\"", 1), "unknown field `promts`"),
        (SAMPLE.replace("2026-07-28", "today"), "`revision`"),
    ] {
        fs::write(&path, text).unwrap();
        let error = Definitions::load(&path).unwrap_err().to_string();
        assert!(error.contains("saved.json: ") && error.contains(cause), "{error}");
    }
    assert!(tools(json!([])).save(&folder).unwrap_err().to_string().contains("not a plain file"));
}

#[cfg(unix)]
#[test]
fn saving_keeps_a_link_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [real, link] = ["real", "link"].map(|name| folder.path().join(name));
    fs::write(&real, "").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    tools(json!([])).save(&link).unwrap();
    assert!(link.is_symlink() && Definitions::load(&real).is_ok());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
}
