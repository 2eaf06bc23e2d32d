//! The checkout and the cache: what they cost, and how they recover.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use linuxaid_core::{reason::Reason, repo::limits::Limits};

use crate::client::{Client, assert_fails};
use crate::http_server::HttpServer;
use crate::origin::{noise, run};

fn find(directory: &Path, arguments: &[&str]) -> BTreeSet<String> {
    run(Command::new("find").arg(directory).args(arguments)).lines().map(str::to_owned).collect()
}

fn packs(client: &Client) -> Vec<PathBuf> {
    find(&client.cache(), &["-name", "*.pack"]).into_iter().map(PathBuf::from).collect()
}

#[test]
fn a_converged_run_asks_and_writes_nothing_and_a_new_commit_only_what_changed() {
    let (server, origin, url) = HttpServer::with_repo();
    origin.commit(&[("files/large", &noise(200_000))]);
    let (operator, node) = (Client::new(), Client::new());
    let first = operator.resolve(&url, "main").unwrap();
    node.check_out(&first).unwrap();

    let snapshot = |client: &Client| find(client.directory.path(), &["-printf", "%p %i %C@\n"]);
    let (before, requests) = ([snapshot(&operator), snapshot(&node)], server.state().requests);
    node.check_out(&first).unwrap();
    assert_eq!(server.state().requests, requests);
    assert_eq!(operator.resolve(&url, "main").unwrap(), first);
    assert_eq!(server.state().requests, requests + 1);
    assert_eq!([snapshot(&operator), snapshot(&node)], before);

    let inode = fs::metadata(node.path("files/large")).unwrap().ino();
    server.state().pack_bytes = 0;
    origin.commit(&[("site.pp", "skipped")]);
    origin.commit(&[("site.pp", "two")]);
    node.check_out(&operator.resolve(&url, "main").unwrap()).unwrap();
    assert_eq!(node.read("site.pp"), "two");
    assert!((1..5_000).contains(&server.state().pack_bytes));
    assert_eq!(fs::metadata(node.path("files/large")).unwrap().ino(), inode);
    let head = run(Command::new("git").arg("-C").arg(node.path("")).args(["log", "--format=%H"]));
    assert_eq!(head, origin.head());

    server.state().is_down = true;
    assert_fails(operator.resolve(&url, "main"), Reason::GitError, "HTTP 503");
    node.check_out(&first).unwrap();
    assert_eq!(node.read("site.pp"), "one");
}

#[test]
fn every_kind_of_edit_is_undone_without_the_server() {
    let (server, origin, url) = HttpServer::with_repo();
    symlink("site.pp", origin.path.join("link")).unwrap();
    origin.commit(&[("bin/enc", "#!/bin/sh"), ("data/é x.yaml", "a: 1\r\n"), (".gitignore", "*.log")]);
    origin.git(&["add", "--chmod=+x", "bin/enc"]);
    origin.git(&["add", "link"]);
    origin.commit(&[]);
    let node = Client::new();
    let code = node.resolve(&url, "main").unwrap();
    node.check_out(&code).unwrap();
    server.state().is_down = true;
    let listing = || find(&node.path(""), &["-name", ".git", "-prune", "-o", "-printf", "%P %M;%l\n"]);
    let clean = listing();
    assert!(clean.contains("bin/enc -rwxr-xr-x;") && clean.contains("link lrwxrwxrwx;site.pp"), "{clean:?}");

    let outside = node.directory.path().join("outside");
    let edits: [&dyn Fn() -> std::io::Result<()>; 8] = [
        &|| {
            let modified = fs::metadata(node.path("site.pp"))?.modified()?;
            fs::write(node.path("site.pp"), "0ne")?;
            File::open(node.path("site.pp"))?.set_modified(modified)
        },
        &|| fs::write(node.path("data/ignored.log"), "added"),
        &|| fs::create_dir(node.path("modules")),
        &|| fs::remove_file(node.path("site.pp")),
        &|| fs::set_permissions(node.path("bin/enc"), Permissions::from_mode(0o666)),
        &|| fs::remove_file(node.path("site.pp")).map(|()| drop(run(Command::new("mkfifo").arg(node.path("site.pp"))))),
        &|| fs::rename(node.path("data"), &outside).and_then(|()| symlink(&outside, node.path("data"))),
        &|| fs::remove_dir_all(node.path("")),
    ];
    for edit in edits {
        edit().unwrap();
        node.check_out(&code).unwrap();
        assert_eq!(listing(), clean);
        assert_eq!((node.read("site.pp"), node.read("data/é x.yaml")), ("one".into(), "a: 1\r\n".into()));
    }
    assert!(outside.join("é x.yaml").exists());
}

#[test]
fn a_fetch_or_write_that_fails_leaves_the_last_code_whole() {
    let (server, origin, url) = HttpServer::with_repo();
    let (operator, node) = (Client::new(), Client::new());
    node.deploy(&url, "main").unwrap();
    origin.commit(&[("site.pp", "two"), ("large", &noise(200_000))]);
    let second = operator.resolve(&url, "main").unwrap();

    server.state().break_off_at = Some(100_000);
    assert_fails(node.check_out(&second), Reason::GitError, "Cannot fetch");
    assert_eq!(node.read("site.pp"), "one");
    server.state().break_off_at = None;

    // A name that the file system refuses fails the write after site.pp, as a full disk would.
    let blob = origin.git(&["rev-parse", "HEAD:site.pp"]);
    origin.git(&["update-index", "--add", "--cacheinfo", &format!("100644,{blob},{}", "z".repeat(300))]);
    origin.commit(&[]);
    assert_fails(node.deploy(&url, "main"), Reason::HostError, "name too long");
    assert_eq!(node.read("site.pp"), "one");

    let pack_directory = packs(&node)[0].parent().unwrap().to_owned();
    let left_by_a_kill =
        [pack_directory.join("pack_git2_1"), pack_directory.join("../../shallow.lock"), node.path("../.incoming")];
    left_by_a_kill.iter().for_each(|path| fs::write(path, "half").unwrap());
    node.check_out(&second).unwrap();
    assert_eq!(node.read("site.pp"), "two");
    assert!(!left_by_a_kill.iter().any(|path| path.exists()));
}

#[test]
fn a_damaged_cache_is_fetched_again() {
    let (_server, origin, url) = HttpServer::with_repo();
    origin.commit(&[("large", &noise(50_000))]);
    let node = Client::new();
    let code = node.resolve(&url, "main").unwrap();
    let damages: [fn(&mut Vec<u8>); 2] = [|pack| pack[20_000..20_100].fill(0), Vec::clear];
    for damage in damages {
        let path = packs(&node).remove(0);
        let mut pack = fs::read(&path).unwrap();
        damage(&mut pack);
        fs::remove_file(&path).and_then(|()| fs::write(&path, pack)).unwrap();
        node.check_out(&code).unwrap();
        assert_eq!(node.read("large"), fs::read_to_string(origin.path.join("large")).unwrap());
        fs::remove_file(node.path("large")).unwrap();
    }
}

#[test]
fn the_cache_stops_growing() {
    let (server, origin, url) = HttpServer::with_repo();
    let operator = Client::new();
    for _ in 0..66 {
        let commit = origin.commit(&[]);
        assert_eq!(operator.resolve(&url, "main").unwrap().repo.commit.as_str(), commit);
    }
    assert_eq!(packs(&operator).len(), 2);
    for number in 0..12 {
        operator.resolve(&server.add(&format!("moved-{number}")).1, "main").unwrap();
    }
    assert_eq!(find(&operator.cache(), &["-name", "*.git"]).len(), 9);
}

#[test]
fn code_that_is_too_large_is_refused_before_it_is_written() {
    let (_server, origin, url) = HttpServer::with_repo();
    origin.commit(&[("a/large", &noise(300_000))]);
    let default = Limits::default();
    for (limits, words) in [
        (Limits { download_bytes: 100_000, ..default }, "sent more than 100000 bytes"),
        (Limits { file_bytes: 100_000, ..default }, "\"a/large\" is larger"),
        (Limits { entries: 2, ..default }, "more than 2 files"),
    ] {
        let node = Client { limits, ..Client::new() };
        assert_fails(node.deploy(&url, "main"), Reason::InvalidRepo, words);
        assert!(!node.path("").exists());
    }
}

#[test]
fn a_commit_of_a_billion_files_is_refused_within_a_cap_on_memory_and_time() {
    const NAME: &str = "checkout::a_commit_of_a_billion_files_is_refused_within_a_cap_on_memory_and_time";
    if let Ok(url) = std::env::var("CAPPED_URL") {
        assert_fails(Client::new().deploy(&url, "main"), Reason::InvalidRepo, "more than 100000 files");
        return;
    }
    let (_server, origin, url) = HttpServer::with_repo();
    let script = r#"entry="100644 blob $(git rev-parse HEAD:site.pp)"
        for level in $(seq 9); do entry="040000 tree $(seq 10 | sed "s/^/$entry\t/" | git mktree)"; done
        echo "${entry##* }""#;
    let tree = run(Command::new("sh").args(["-c", script]).current_dir(&origin.path));
    origin.git(&["update-ref", "HEAD", &origin.git(&["commit-tree", "-m", "Grow", &tree])]);
    let mut capped = Command::new("prlimit");
    capped.args(["--data=268435456", "--cpu=60"]).arg(std::env::current_exe().unwrap()).args(["--exact", NAME]);
    assert!(run(capped.env("CAPPED_URL", url)).contains("1 passed"));
}
