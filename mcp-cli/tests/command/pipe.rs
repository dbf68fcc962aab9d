//! The command in a script.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{PIXELS, Scene};

/// Gives standard output and standard error.
#[track_caller]
pub(crate) fn run(mut command: Command, status: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, err] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert_eq!(output.status.code(), Some(status), "{out}{err}");
    (out, err)
}

#[test]
fn list_shows_what_each_entry_takes() {
    let scene = Scene::new();
    let (out, _) = run(scene.command(&["list"]), 0);
    for part in [
        "Tools:\n",
        "  order code=<string> [count=<integer>]",
        "      Orders.\n  ",
        "\\u{1b}[2J",
        "  review topic=<string>\n",
        "  test://page\n",
    ] {
        assert!(out.contains(part), "{part}: {out}");
    }
    let json: Value = run(scene.command(&["list", "--json"]), 0).0.parse().unwrap();
    let counts = ["tools", "prompts", "resources", "resourceTemplates"]
        .map(|it| json[it].as_array().unwrap().len());
    assert_eq!(counts, [7, 1, 2, 0]);
}

#[test]
fn values_get_the_types_of_the_schema() {
    let scene = Scene::new();
    let values =
        ["code=007=x", "count=3", "size=large", "tags=1", "tags=[2,3]", r#"extras={"tip":0.5}"#];
    let call = [&["call", "order", "--args", r#"{"gift":true,"count":1}"#][..], &values].concat();
    let expected = json!({ "code": "007=x", "count": 3, "gift": true, "size": "large", "tags": [1, 2, 3], "extras": { "tip": 0.5 } });
    assert_eq!(run(scene.command(&call), 0).0.parse::<Value>().unwrap(), expected);
    for text in ["12", "true", "null", "\"quoted\"", ""] {
        let order: Value =
            run(scene.command(&["call", "order", &format!("code={text}")]), 0).0.parse().unwrap();
        assert_eq!(order["code"], text);
    }
}

#[test]
fn wrong_usage_is_status_2_with_the_nearest_names() {
    let scene = Scene::new();
    let cases: [(&[&str], _); 8] = [
        (&["call", "ordr"], "nearest names are `order`"),
        (&["call", "order", "cuont=1"], "nearest names are `count`"),
        (&["call", "order", "count=many"], "`count` must be of the type integer"),
        (&["call", "order", "count=1", "count=2"], "given twice"),
        (&["call", "order", "--args", "[]"], "JSON object"),
        (&["prompt", "reveiw"], "`review`"),
        (&["prompt", "review", "topics=tea"], "`topic`"),
        (&["list", "--timeout", "0"], "above 0"),
    ];
    for (arguments, advice) in cases {
        let (out, err) = run(scene.command(arguments), 2);
        assert!(out.is_empty() && err.contains(advice), "{err}");
    }
    run(scene.keel(&["list"]), 2);
    run(scene.keel(&["list", "--url", &scene.url, "--", "program"]), 2);
}

#[test]
fn the_status_says_what_became_of_the_call() {
    let scene = Scene::new();
    assert_eq!(run(scene.command(&["call", "fail"]), 1).0, "out of tea\n");
    assert_eq!(
        run(scene.command(&["call", "fail", "--json"]), 1).0.parse::<Value>().unwrap()["isError"],
        true
    );
    assert!(
        run(scene.keel(&["call", "fail", "--", "no-such-program"]), 3).1.contains("never sent")
    );
    assert!(run(scene.command(&["read", "test://none"]), 3).1.contains("refused"));
    assert!(
        run(scene.command(&["call", "hold", "--timeout", "2"]), 4).1.contains("outcome unknown")
    );
    assert!(run(scene.command(&["call", "lose"]), 4).0.contains("Do not try again"));
}

#[test]
fn forms_are_filled_in_order_or_declined() {
    let scene = Scene::new();
    let answers = [
        "--answer",
        r#"{"name":"Ada","age":36,"size":"small"}"#,
        "--answer",
        r#"{"confirm":true}"#,
    ];
    let (out, err) = run(scene.command(&[&["call", "greet", "--trace"][..], &answers].concat()), 0);
    assert_eq!(out, "Ada is 36 and \"small\"\n");
    assert!(
        err.contains("> {") && err.contains("< {") && err.contains(r#""requestState":"(hidden)""#),
        "{err}"
    );
    let (_, err) = run(scene.command(&["call", "greet"]), 1);
    assert!(err.contains("Declined: Who is there?") && err.contains("--answer"), "{err}");
    for (answer, advice) in [(r#"{"nmae":"Ada"}"#, "names are `name`"), ("{}", "lacks the field")] {
        let (_, err) = run(scene.command(&["call", "greet", "--answer", answer]), 1);
        assert!(err.contains("Cancelled: ") && err.contains(advice), "{err}");
    }
}

#[test]
fn a_pipe_gets_contents_as_they_are_and_files_only_when_asked() {
    let scene = Scene::new();
    assert_eq!(run(scene.command(&["read", "test://page"]), 0).0, "no line end");
    assert_eq!(scene.command(&["read", "test://bytes"]).output().unwrap().stdout, PIXELS);
    assert_eq!(run(scene.command(&["prompt", "review", "topic=12"]), 0).0, "user:\nReview 12.\n");
    assert!(run(scene.command(&["call", "draw"]), 0).1.contains("--save-files"));
    assert_eq!(fs::read_dir(&scene.home).unwrap().count(), 0);
    for name in ["image-1.png", "image-2.png"] {
        assert!(run(scene.command(&["call", "draw", "--save-files", "out"]), 0).0.contains(name));
        assert_eq!(fs::read(scene.home.path().join("out").join(name)).unwrap(), PIXELS);
    }
}

#[test]
fn a_server_is_chosen_from_a_hosts_file() {
    let scene = Scene::new();
    let file = "\u{feff}{\"servers\": {\r\n// Two.\r\n\"shop\": {\"url\": \"${input:url}\"}, \"other\": 7,}}";
    fs::write(scene.home.path().join("mcp.json"), file).unwrap();
    let list = |more: &[&str]| scene.keel(&[&["list", "--config", "mcp.json"], more].concat());
    assert!(run(list(&[]), 2).1.contains("other, shop"));
    assert!(run(list(&["--server", "shp"]), 2).1.contains("nearest names are `shop`"));
    assert!(run(list(&["--server", "shop"]), 2).1.contains("input:url"));
    assert!(
        run(list(&["--server", "shop", "--var", &format!("input:url={}", scene.url)]), 0)
            .0
            .contains("order")
    );
}

#[test]
fn listen_prints_each_change() {
    let scene = Scene::new();
    let mut command = scene.command(&["listen", "test://page", "--json"]);
    let mut keel = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(keel.stderr.take().unwrap()).lines();
    assert!(notes.next().unwrap().unwrap().contains("test://page"));
    scene.server.resource_updated("test://page");
    let line = BufReader::new(keel.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(
        line.parse::<Value>().unwrap(),
        json!({ "change": "resource", "uri": "test://page" })
    );
    // Its reader has left, which it learns at the next change.
    scene.server.resource_updated("test://page");
    assert!(keel.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn a_dying_servers_words_are_shown_without_its_secrets_or_its_control_characters() {
    let scene = Scene::new();
    let mut command = scene.keel(&[
        "list",
        "--trace",
        "--",
        "sh",
        "-c",
        r#"printf '\033[2Jbad key %s\n' "$API_KEY" | tee /dev/stderr; exit 7"#,
    ]);
    command.env("API_KEY", "hunter2hunter2");
    let (_, err) = run(command, 3);
    assert!(err.contains("status: 7") && err.contains("\\u{1b}[2Jbad key (hidden)"), "{err}");
    assert!(!err.contains('\u{1b}') && !err.contains("hunter2"), "{err}");
}

#[test]
fn the_trace_hides_a_secret_within_a_text_of_json() {
    let scene = Scene::new();
    let call = ["call", "order", "--trace", r#"code={"password":"hunter2"}"#];
    let (out, err) = run(scene.command(&call), 0);
    assert!(out.contains("hunter2") && !err.contains("hunter2"), "{err}");
}

#[test]
fn each_shell_gets_its_completions() {
    let scene = Scene::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(run(scene.keel(&["completions", shell]), 0).0.contains("callback-port"));
    }
}
