//! The host's files, on a real file system. These tests give files away, which takes root.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink},
    path::PathBuf,
};

use linuxaid_core::ports::host::{FileError, FileFault, HostFile, MAX_FILE_BYTES, ROOT};
use linuxaid_node::host::Files;
use rustix::fs::{CWD, FileType, Mode, mknodat};

const ALICE: u32 = 4321;

/// A root directory with /etc/shadow and alice's home.
struct Tree {
    directory: tempfile::TempDir,
    files: Files,
}

impl Tree {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let tree = Self { files: Files::open(directory.path()).unwrap(), directory };
        fs::create_dir_all(tree.path("home/alice")).unwrap();
        chown(tree.path("home/alice"), Some(ALICE), None).expect("these tests must run as root");
        tree.files.write("/etc/shadow", &HostFile::private("root's")).unwrap();
        tree
    }

    fn path(&self, path: &str) -> PathBuf {
        self.directory.path().join(path)
    }

    fn link(&self, path: &str, target: &str, owner: u32) {
        symlink(target, self.path(path)).unwrap();
        lchown(self.path(path), Some(owner), None).unwrap();
    }

    fn text(&self, path: &str, user: u32) -> Result<Option<String>, FileFault> {
        fault(self.files.read(path, user)).map(|file| file.map(|file| file.text().into_owned()))
    }
}

fn fault<T>(result: Result<T, FileError>) -> Result<T, FileFault> {
    result.map_err(|error| error.fault)
}

fn alices(content: &str) -> HostFile {
    HostFile { user: ALICE, group: ALICE, ..HostFile::private(content) }
}

#[test]
fn a_file_is_replaced_whole_and_only_when_it_differs() {
    let tree = Tree::new();
    let inode = |file: &HostFile| {
        tree.files.write("/a/b/file", file).unwrap();
        assert!(tree.files.read("/a/b/file", ROOT).unwrap().as_ref() == Some(file));
        fs::metadata(tree.path("a/b/file")).unwrap().ino()
    };
    let first = inode(&HostFile::public("one"));
    assert_eq!(inode(&HostFile::public("one")), first);
    let reader = fs::File::open(tree.path("a/b/file")).unwrap();
    assert_ne!(inode(&HostFile::private("one")), first);
    inode(&alices("two"));
    assert_eq!(std::io::read_to_string(reader).unwrap(), "one");
    assert_eq!(tree.files.list("/a/b").unwrap(), ["file"]);
}

#[test]
fn roots_links_are_followed_and_stay_inside() {
    let tree = Tree::new();
    tree.link("absolute", "/etc", ROOT);
    tree.link("etc/relative", "../../../etc/./shadow", ROOT);
    tree.link("loop", "loop", ROOT);
    assert_eq!(tree.text("/absolute/relative", ROOT), Ok(Some("root's".into())));
    assert!(matches!(tree.text("/loop", ROOT), Err(FileFault::System(_))));
    tree.files.remove("/absolute").unwrap();
    assert_eq!(tree.files.list("/").unwrap(), ["etc", "home", "loop"]);
}

#[test]
fn a_users_link_leads_only_to_what_that_user_owns() {
    let tree = Tree::new();
    tree.files.write("/home/alice/keys", &alices("hers")).unwrap();
    tree.link("home/alice/own", "keys", ALICE);
    tree.link("home/alice/etc", "/etc", ALICE);
    // She can move a link of root's into her home.
    tree.link("home/alice/moved", "/etc/shadow", ROOT);
    for path in ["/home/alice/etc/shadow", "/home/alice/moved"] {
        for user in [ROOT, ALICE] {
            assert_eq!(tree.text(path, user), Err(FileFault::UntrustedLink));
        }
    }
    for path in ["etc/shadow", "moved", "etc/new", "etc/new/file"].map(|name| format!("/home/alice/{name}")) {
        for file in [alices("changed"), HostFile::private("changed")] {
            assert_eq!(fault(tree.files.write(&path, &file)), Err(FileFault::UntrustedLink), "{path}");
        }
    }
    assert_eq!(fault(tree.files.remove("/home/alice/etc/shadow")), Err(FileFault::UntrustedLink));
    assert_eq!(tree.files.list("/etc").unwrap(), ["shadow"]);

    tree.files.write("/home/alice/own", &alices("new")).unwrap();
    assert_eq!(tree.text("/home/alice/keys", ALICE), Ok(Some("new".into())));
    assert!(tree.path("home/alice/own").is_symlink());
    tree.files.remove("/home/alice").unwrap();
    assert_eq!(tree.text("/etc/shadow", ROOT), Ok(Some("root's".into())));
}

#[test]
fn only_regular_files_of_a_sane_size_are_read() {
    let tree = Tree::new();
    mknodat(CWD, tree.path("fifo"), FileType::Fifo, Mode::RUSR, 0).unwrap();
    fs::File::create(tree.path("huge")).unwrap().set_len(MAX_FILE_BYTES as u64 + 1).unwrap();
    for (path, expected) in [
        ("/fifo", Err(FileFault::NotRegular)),
        ("/etc", Err(FileFault::NotRegular)),
        ("/huge", Err(FileFault::TooLarge)),
        ("/gone/file", Ok(None)),
        ("/etc/shadow/below", Ok(None)),
    ] {
        assert_eq!(tree.text(path, ROOT), expected, "{path}");
    }
    assert_eq!(tree.files.list("/etc/shadow").unwrap(), [""; 0]);
}

#[test]
fn our_directories_are_made_only_where_no_user_can_swap_them() {
    let tree = Tree::new();
    tree.files.make_directory("/opt/ours", 0o755).unwrap();
    tree.files.make_directory("/opt/ours", 0o700).unwrap();
    assert_eq!(fs::metadata(tree.path("opt/ours")).unwrap().mode() & 0o777, 0o700);
    fs::set_permissions(tree.path("opt"), Permissions::from_mode(0o777)).unwrap();
    for path in ["/opt/ours", "/opt/ours/below", "/home/alice/ours"] {
        assert_eq!(fault(tree.files.make_directory(path, 0o700)), Err(FileFault::Unprotected), "{path}");
    }
}

#[test]
fn a_lock_has_one_holder_and_ends_with_it() {
    let tree = Tree::new();
    let held = tree.files.try_lock("/run/lock").unwrap();
    assert!(held.is_some() && tree.files.try_lock("/run/lock").unwrap().is_none());
    drop(held);
    assert!(tree.files.try_lock("/run/lock").unwrap().is_some());
}
