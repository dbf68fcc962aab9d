//! What becomes of the file: its layout, permissions, links and backups.

use std::{fs, os::unix::fs::symlink};

use crate::scene::{CURSOR, Scene};

const MINE: &str = "\u{feff}// Mine.\r\n{\r\n\t\"mcpServers\": {\r\n\t\t\"other\": \
    { \"url\": \"SECRET\" } // Theirs.\r\n\t}\r\n}";
const INSTALL: &[&str] = &["cursor", "--name", "a", "--", "./server"];
const REMOVE: &[&str] = &["cursor", "--name", "a", "--remove"];

#[test]
fn only_the_entry_changes_and_no_backup_is_lost() {
    let scene = Scene::new();
    scene.write(CURSOR, MINE);
    scene.set_mode(CURSOR, 0o640);
    scene.install(0, INSTALL);
    let entry = format!(
        ", // Theirs.\r\n\t\t\"a\": {{\r\n\t\t\t\"type\": \"stdio\",\r\n\t\t\t\"command\": \"{}\",\
         \r\n\t\t\t\"args\": []\r\n\t\t}}",
        scene.in_project("server")
    );
    let installed = MINE.replace(" // Theirs.", &entry);
    assert_eq!(scene.read(CURSOR), installed);
    assert!(scene.install(0, INSTALL).contains("already"));

    scene.install(0, REMOVE);
    assert_eq!(scene.read(CURSOR), MINE);
    assert!(scene.install(0, REMOVE).contains("has no `a`"));
    scene.install(0, INSTALL);

    assert_eq!(
        scene.names_in(".cursor"),
        ["mcp.json", "mcp.json.keel-1.bak", "mcp.json.keel-2.bak"]
    );
    assert_eq!(scene.read(".cursor/mcp.json.keel-1.bak"), MINE);
    assert_eq!(scene.read(".cursor/mcp.json.keel-2.bak"), installed);
    assert_eq!((scene.mode(CURSOR), scene.mode(".cursor/mcp.json.keel-1.bak")), (0o640, 0o600));
}

#[test]
fn a_link_stays_a_link_even_if_its_file_is_missing() {
    let scene = Scene::new();
    fs::create_dir(scene.path(".cursor")).unwrap();
    symlink("../dot files/cursor.json", scene.path(CURSOR)).unwrap();
    scene.install(0, INSTALL);
    scene.install(0, &["cursor", "--url", &scene.url]);
    assert!(scene.path(CURSOR).is_symlink());
    assert_eq!(scene.names_in("dot files"), ["cursor.json"]);
    assert_eq!(scene.show("dot files/cursor.json", "a"), "|");
    assert_eq!(scene.show("dot files/cursor.json", "tea_shop"), "tea");
}

#[test]
fn printing_writes_nothing_and_shows_no_neighbours_secret() {
    let scene = Scene::new();
    let dry_run = ["cursor", "--dry-run", "--", "./server"];
    assert!(scene.install(0, &dry_run).contains("+    \"My-Cafe\": {\n"));
    assert!(!scene.path(".cursor").exists());

    scene.write(CURSOR, MINE);
    let diff = scene.install(0, &dry_run);
    assert!(diff.contains("+\t\t\"My-Cafe\": {") && !diff.contains("SECRET"), "{diff}");
    assert_eq!(scene.read(CURSOR), MINE);
    assert_eq!(scene.names_in(".cursor"), ["mcp.json"]);
}

#[test]
fn a_faulty_or_read_only_file_is_left_as_it_is() {
    let scene = Scene::new();
    let faulty = "{\n  \"key\": \"SECRET\"\n  \"mcpServers\": {}\n}";
    scene.write(CURSOR, faulty);
    for arguments in [INSTALL, REMOVE] {
        let said = scene.install(2, arguments);
        assert!(
            said.contains("mcp.json: line 2, column 18: ") && !said.contains("SECRET"),
            "{said}"
        );
    }
    assert_eq!(scene.read(CURSOR), faulty);

    scene.write(CURSOR, MINE);
    scene.set_mode(CURSOR, 0o444);
    assert!(scene.install(3, INSTALL).contains("read-only"));
    assert_eq!(scene.read(CURSOR), MINE);
    assert_eq!(scene.names_in(".cursor"), ["mcp.json"]);
    assert!(
        scene.install(2, &["cursor", "--file", ".", "--", "./server"]).contains("regular file")
    );
}

#[test]
fn what_the_host_writes_during_the_trial_is_kept() {
    let scene = Scene::new();
    scene.write(CURSOR, "{}");
    let write = r#"BEFORE=echo '{ "byTheHost": 1 }' >~/.cursor/mcp.json"#;
    scene.install(0, &["cursor", "--env", write, "--", "./server"]);
    let file: serde_json::Value = serde_json::from_str(&scene.read(CURSOR)).unwrap();
    assert!(file["byTheHost"] == 1 && file["mcpServers"]["My-Cafe"].is_object(), "{file}");
}
