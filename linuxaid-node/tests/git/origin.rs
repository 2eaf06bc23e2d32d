//! Repositories and keys for a test's servers, made with the real `git` and `ssh-keygen`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

pub struct Origin {
    pub path: PathBuf,
}

impl Origin {
    /// A repository on branch `main`, whose first commit has `site.pp` with the text `one`.
    pub fn new(root: &Path, name: &str) -> Self {
        let origin = Self { path: root.join(name) };
        fs::create_dir_all(&origin.path).unwrap();
        origin.git(&["init", "--initial-branch=main"]);
        origin.commit(&[("site.pp", "one")]);
        origin
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        run(Command::new("git")
            .current_dir(&self.path)
            .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "gpg.format=ssh"])
            .args(arguments))
    }

    /// Commits these files, and what is staged, and returns the commit's id.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            let path = self.path.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
            self.git(&["add", name]);
        }
        self.git(&["commit", "--allow-empty", "--message=Change"]);
        self.head()
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }
}

pub struct KeyPair {
    pub path: PathBuf,
    pub private: String,
    pub public: String,
}

impl KeyPair {
    pub fn new(path: PathBuf, kind: &str) -> Self {
        run(Command::new("ssh-keygen").args(["-q", "-N", "", "-C", "test", "-t", kind, "-f"]).arg(&path));
        let read = |path: &Path| fs::read_to_string(path).unwrap();
        Self { private: read(&path), public: read(&path.with_extension("pub")).trim().to_owned(), path }
    }

    pub fn fingerprint(&self) -> String {
        run(Command::new("ssh-keygen").arg("-lf").arg(&self.path)).split(' ').nth(1).unwrap().to_owned()
    }
}

/// Text that does not compress, so that its size shows in a download.
pub fn noise(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    openssl::rand::rand_bytes(&mut random).unwrap();
    openssl::base64::encode_block(&random)
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run through cargo xtask test"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
