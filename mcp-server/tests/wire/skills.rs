//! Skills, from folders and from files in the binary.

use std::{fs, path::Path};

use mcp_protocol::ErrorCode;
use mcp_server::{Principal, skills::Skills, testing::TestClient};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{both_eras, builder};

fn manifest(name: &str) -> String {
    format!(
        "---\nname: {name}\ndescription: >\n  What it\n  is for.\nmetadata: {{v: \"1\"}}\n---\nDo it.\n"
    )
}

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, bytes) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn client(skills: Skills) -> TestClient {
    TestClient::new(&builder().extension(skills).build().unwrap())
}

async fn listed(client: &TestClient) -> Value {
    client.request("skills/list", json!({})).await.unwrap()["skills"].take()
}

async fn children(client: &TestClient, uri: &str) -> Result<Value, ErrorCode> {
    let result = client.request("resources/directory/read", json!({ "uri": uri })).await;
    let result = result.map_err(|error| error.code)?;
    let children = result["resources"].as_array().unwrap().iter();
    Ok(children.map(|child| json!([child["uri"], child["mimeType"]])).collect())
}

fn fault(folder: &Path) -> String {
    Skills::from_folder(folder).unwrap_err().to_string()
}

#[tokio::test]
async fn a_folder_is_listed_read_and_browsed() {
    let files = folder(&[
        ("README.md", b"outside any skill"),
        ("team/pay/SKILL.md", manifest("pay").as_bytes()),
        ("team/pay/.DS_Store", b"hidden"),
        ("team/pay/c++ {b}#%.java", b"abc"),
        ("team/pay/art/logo.png", b"\x89PNG"),
        ("team/pay/inner/SKILL.md", manifest("inner").as_bytes()),
        ("team/pay-later/SKILL.md", manifest("pay-later").as_bytes()),
    ]);
    fs::create_dir(files.path().join("team/pay/empty")).unwrap();
    let server = builder().extension(Skills::from_folder(files.path()).unwrap()).build().unwrap();
    let odd = "skill://team/pay/c++%20%7Bb%7D%23%25.java";
    for client in both_eras(&server) {
        let skills = listed(&client).await;
        assert_eq!(skills.as_array().unwrap().len(), 3);
        let pay = &skills[0];
        let fields =
            json!({ "name": "pay", "description": "What it is for.\n", "metadata": { "v": "1" } });
        assert_eq!(pay["frontmatter"], fields);
        assert_eq!(pay["resources"].as_array().unwrap().len(), 4);
        let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(pay["resources"][2], json!({ "uri": odd, "digest": digest, "size": 3 }));
        let got = client.request("skills/get", json!({ "uri": pay["uri"] })).await.unwrap();
        assert_eq!(got["skill"], *pay);

        assert_eq!(client.resource(odd).await.unwrap().contents[0].as_text(), Some("abc"));
        let logo = client.resource("skill://team/pay/art/logo.png").await.unwrap();
        assert_eq!(json!(logo.contents[0])["blob"], "iVBORw==");

        let of_pay = json!([
            ["skill://team/pay/SKILL.md", "text/markdown"],
            ["skill://team/pay/art", "inode/directory"],
            [odd, "text/plain"],
            ["skill://team/pay/empty", "inode/directory"],
            ["skill://team/pay/inner", "inode/directory"],
        ]);
        assert_eq!(children(&client, "skill://team/pay").await, Ok(of_pay));
        assert_eq!(children(&client, "skill://team/pay/empty").await, Ok(json!([])));
        assert_eq!(
            children(&client, "skill://team").await.unwrap()[1][0],
            "skill://team/pay-later"
        );

        for uri in [
            "skill://README.md",
            "skill://team/pay/../../README.md",
            "skill://team/pay/%2E%2E",
            "skill://team/pay/.DS_Store",
            "skill://tea",
            "skill://",
            "file:///team",
        ] {
            assert!(client.resource(uri).await.is_err(), "{uri}");
            assert_eq!(children(&client, uri).await, Err(ErrorCode::INVALID_PARAMS), "{uri}");
        }
        assert_eq!(children(&client, odd).await, Err(ErrorCode::INVALID_PARAMS));
        for uri in [odd, "skill://team/pay", "skill://team/SKILL.md"] {
            let error = client.request("skills/get", json!({ "uri": uri })).await.unwrap_err();
            assert_eq!(error.code, ErrorCode::INVALID_PARAMS);
        }
    }
    let one = client(Skills::from_folder(files.path().join("team/pay-later")).unwrap());
    assert_eq!(listed(&one).await[0]["uri"], "skill://pay-later/SKILL.md");
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_skill() {
    let clean = manifest("pay");
    let serve = |text: &str| client(Skills::from_files([("pay/SKILL.md", text)]).unwrap());
    let windows = clean.replace('\n', "\r\n");
    for saved in [
        format!("\u{feff}{clean}"),
        format!("\u{feff}\r\n\r\n{windows}"),
        windows,
        clean.replace("---", "--- "),
        clean.replace('\n', "\r"),
    ] {
        assert_eq!(listed(&serve(&saved)).await, listed(&serve(&clean)).await);
        let read = serve(&saved).resource("skill://pay/SKILL.md").await.unwrap();
        assert_eq!(read.contents[0].as_text(), Some(&*clean));
    }
}

#[test]
fn a_broken_skill_is_refused_with_its_files_name() {
    let with = |fields: &str| format!("---\n{fields}\n---\n").into_bytes();
    let cases = [
        (b"# Pay".to_vec(), "must begin with front matter"),
        (b"---\nname: pay\n".to_vec(), "no closing"),
        (b"\xff\xfe-\0".to_vec(), "UTF-8"),
        (with(""), "must have the fields"),
        (with("name: pay\ndescription: when: always"), "line 3"),
        (with("name: pay\ndescription: when: always"), "in quotes"),
        (with("name: pay\nname: pay\ndescription: a"), "duplicated key"),
        (with("name: pay"), "`description` must be text"),
        (with(&format!("name: pay\ndescription: {}", "é".repeat(1025))), "1 to 1024"),
        (with("name: other\ndescription: a"), "its folder's is `pay`"),
        (with("name: Pay\ndescription: a"), "not a valid name"),
        (with("name: pay--x\ndescription: a"), "not a valid name"),
        (with("name: &n pay\ndescription: *n"), "alias"),
        (with(&format!("x:\n {}1", "- ".repeat(10_000))), "nests past"),
    ];
    for (text, cause) in cases {
        let files = folder(&[("pay/SKILL.md", &text)]);
        let (fault, file) = (fault(files.path()), files.path().join("pay").join("SKILL.md"));
        assert!(fault.starts_with(file.to_str().unwrap()) && fault.contains(cause), "{fault}");
    }
    assert!(fault(folder(&[("notes.md", b"")]).path()).contains("no folder there has"));
    assert!(fault(folder(&[("pay/skill.md", b"")]).path()).contains("exactly `SKILL.md`"));
    assert!(fault(Path::new("no-such-folder")).starts_with("no-such-folder: "));
    for path in ["../pay/SKILL.md", "/pay/SKILL.md", "SKILL.md"] {
        let fault = Skills::from_files([(path, manifest("pay"))]).unwrap_err().to_string();
        assert!(fault.contains("begins with its skill's folder"), "{fault}");
    }
    let pay = [("pay/SKILL.md", manifest("pay"))];
    let twice =
        Skills::from_files(pay.clone()).unwrap().and(Skills::from_files(pay).unwrap()).unwrap_err();
    assert_eq!(twice.to_string(), "pay: both sets of skills have this folder");
    let stray = Skills::from_files([("pay/SKILL.md", manifest("pay")), ("pya/a.md", "".into())]);
    assert!(stray.unwrap_err().to_string().starts_with("pya/a.md: no folder above"));
}

#[test]
fn a_skill_may_reach_the_limits_and_not_pass_them() {
    let load = |count: usize, size: usize| {
        let files = (1..count).map(|n| (format!("pay/{n}"), vec![0; size]));
        Skills::from_files(files.chain([("pay/SKILL.md".into(), manifest("pay").into())]))
    };
    assert!(load(512, 1).is_ok());
    for past in [load(513, 1), load(2, 16 * 1024 * 1024)] {
        assert!(past.unwrap_err().to_string().contains("past 512 files or 16 MiB"));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_may_not_leave_the_folder() {
    use std::os::unix::fs::symlink;
    let files = folder(&[
        ("secret", b"secret"),
        ("skills/common.md", b"common"),
        ("skills/pay/SKILL.md", manifest("pay").as_bytes()),
    ]);
    let (skills, link) = (files.path().join("skills"), files.path().join("skills/pay/link"));
    for target in ["../../secret", "../..", ".", "nowhere"] {
        symlink(target, &link).unwrap();
        assert!(fault(&skills).contains(link.to_str().unwrap()), "{}", fault(&skills));
        fs::remove_file(&link).unwrap();
    }
    symlink("../common.md", &link).unwrap();
    symlink("nowhere", skills.join("pay/.#SKILL.md")).unwrap();
    let client = client(Skills::from_folder(&skills).unwrap());
    // Nothing that happens to the folder later is served.
    fs::remove_file(&link).unwrap();
    symlink("../../secret", &link).unwrap();
    let read = client.resource("skill://pay/link").await.unwrap();
    assert_eq!(read.contents[0].as_text(), Some("common"));
}

#[tokio::test]
async fn scopes_and_filters_cover_every_way_in() {
    let files = ["open", "staff"].map(|name| (format!("all/{name}/SKILL.md"), manifest(name)));
    let server = builder()
        .extension(Skills::from_files(files).unwrap().scopes(["skills"]))
        .resource(
            mcp_server::ResourceTemplate::new(
                "skill://{+path}",
                "any",
                |_, _, _: std::collections::HashMap<String, String>| async { "" },
            )
            .scopes(["skills"]),
        )
        .visible(|ctx, entry| !entry.name().contains("/staff/") || ctx.has_scope("staff"))
        .build()
        .unwrap();
    let holding = |scopes: &[&str]| {
        TestClient::new(&server)
            .principal(Principal::new("ada").with_scopes(scopes.iter().copied()))
    };
    let names = holding(&[]).request("resources/list", json!({})).await.unwrap();
    assert_eq!(names["resources"][0]["name"], "open");
    assert_eq!(names["resources"][0].get("description"), None);
    let staff = json!({ "uri": "skill://all/staff/SKILL.md" });
    for method in ["skills/list", "skills/get", "resources/directory/read", "resources/read"] {
        let error = holding(&["staff"]).request(method, staff.clone()).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::from(403), "{method}");
    }
    for (client, count) in [(holding(&["skills"]), 1), (holding(&["skills", "staff"]), 2)] {
        assert_eq!(listed(&client).await.as_array().unwrap().len(), count);
        assert_eq!(
            children(&client, "skill://all").await.unwrap().as_array().unwrap().len(),
            count
        );
        assert_eq!(client.request("skills/get", staff.clone()).await.is_ok(), count == 2);
        assert_eq!(children(&client, "skill://all/staff").await.is_ok(), count == 2);
    }
}

#[test]
fn all_faults_of_a_folder_are_reported_together_with_their_figures() {
    let long = format!("---\nname: long\ndescription: {}\n---\n", "d".repeat(1030));
    let mut files = vec![("good/SKILL.md", manifest("good")), ("long/SKILL.md", long)];
    files.push(("odd/SKILL.md", "---\nname: Odd\ndescription: ''\n---\n".into()));
    files.push(("many/SKILL.md", manifest("many")));
    let extra: Vec<_> = (0..512).map(|n| format!("many/{n}.txt")).collect();
    files.extend(extra.iter().map(|path| (path.as_str(), String::new())));
    let files: Vec<_> = files.iter().map(|(path, text)| (*path, text.as_bytes())).collect();
    let said = fault(folder(&files).path());
    for part in
        ["4 faults", "1024 characters, and has 1030", "`Odd` is not", "and has 0", "has 513 files"]
    {
        assert!(said.contains(part), "{part} is not in {said}");
    }
    assert!(!said.contains("good"), "{said}");
}

#[tokio::test]
async fn skills_under_a_dot_folder_are_pointed_out() {
    let folder = folder(&[(".agents/skills/pay/SKILL.md", manifest("pay").as_bytes())]);
    let said = fault(folder.path());
    assert!(said.contains("begins with a dot") && said.contains(".agents"), "{said}");
    let skills = Skills::from_folder(folder.path().join(".agents/skills")).unwrap();
    assert_eq!(listed(&client(skills)).await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn faulty_skills_can_be_skipped() {
    let (good, other) = (manifest("good"), manifest("other"));
    let files = folder(&[
        ("secret/key", b"secret"),
        ("skills/good/SKILL.md", good.as_bytes()),
        ("skills/misnamed/SKILL.md", other.as_bytes()),
        ("skills/misnamed/more.md", b"More."),
    ]);
    let skills = files.path().join("skills");
    #[cfg(unix)]
    {
        fs::create_dir(skills.join("other")).unwrap();
        fs::write(skills.join("other/SKILL.md"), &other).unwrap();
        std::os::unix::fs::symlink("../../secret", skills.join("other/link")).unwrap();
    }
    let client = client(Skills::from_folder_skipping_faulty(&skills).unwrap());
    let resources = client.request("resources/list", json!({})).await.unwrap()["resources"].take();
    let uris: Vec<_> = resources.as_array().unwrap().iter().map(|it| &it["uri"]).collect();
    assert_eq!(uris, ["skill://good/SKILL.md"]);

    let none_left = Skills::from_folder_skipping_faulty(skills.join("misnamed")).unwrap_err();
    assert!(none_left.to_string().contains("its name is `other`"), "{none_left}");
}
