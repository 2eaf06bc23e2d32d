//! The control repo that the cluster's git server offers, and a clone through which to change it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use super::git_server;
use crate::process::Capture;
use crate::workspace;

/// The branch that the fixture is on.
pub const BRANCH: &str = "main";
/// The tag on the fixture's commit, which is the chart's default ref.
pub const TAG: &str = "v1.8.8";

const NAME: &str = "control-repo.git";

/// `fixtures/control-repo` as a served repository.
pub struct ControlRepo {
    sh: Shell,
    served: PathBuf,
}

impl ControlRepo {
    /// Starts again from one commit with the fixture's files, on [`BRANCH`] and tagged [`TAG`].
    pub fn create(git_root: &Path, clone: &Path) -> Result<Self> {
        let sh = workspace::shell()?;
        // The developer's own settings, such as signing and hooks, must not reach the fixture.
        sh.set_var("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            sh.set_var(format!("GIT_{role}_NAME"), "xtask");
            sh.set_var(format!("GIT_{role}_EMAIL"), "xtask@example.com");
        }
        let served = git_root.join(NAME);
        sh.remove_path(&served)?;
        sh.remove_path(clone)?;
        cmd!(sh, "git init --bare --initial-branch {BRANCH} {served}").text()?;
        cmd!(sh, "cp -R fixtures/control-repo {clone}").text()?;
        sh.change_dir(clone);
        let repo = Self { sh, served };
        repo.git(&["init", "--initial-branch", BRANCH])?;
        repo.commit(&[])?;
        repo.tag(TAG)?;
        Ok(repo)
    }

    /// The URL that needs no credentials.
    pub fn url(&self) -> String {
        git_server::url(NAME)
    }

    /// The URL that needs [`git_server::TOKEN`].
    pub fn private_url(&self) -> String {
        git_server::url(&format!("private/{NAME}"))
    }

    /// Writes a file for the next commit.
    pub fn write(&self, path: &str, content: &str) -> Result<()> {
        Ok(self.sh.write_file(path, content)?)
    }

    /// Writes `files` as pairs of path and content, commits, pushes, and returns the commit's id.
    pub fn commit(&self, files: &[(&str, &str)]) -> Result<String> {
        files.iter().try_for_each(|(path, content)| self.write(path, content))?;
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--allow-empty", "--message", "Change the control repo"])?;
        self.push()?;
        self.git(&["rev-parse", "HEAD"])
    }

    /// Puts an annotated tag on the last commit, and pushes it.
    pub fn tag(&self, name: &str) -> Result<()> {
        self.git(&["tag", "--force", "--message", name, name])?;
        self.push()
    }

    /// Makes the served refs equal the clone's, by force if need be.
    pub fn push(&self) -> Result<()> {
        let served = &self.served;
        cmd!(self.sh, "git push --mirror {served}").text().map(drop)
    }

    /// Runs git in the clone.
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        cmd!(self.sh, "git {arguments...}").text()
    }

    /// Serves a copy of the checkout in `directory` next to the fixture, and returns its URL.
    pub fn serve_other(&self, directory: &Path) -> Result<String> {
        let name = "other.git";
        let served = self.served.with_file_name(name);
        self.sh.remove_path(&served)?;
        cmd!(self.sh, "git clone --bare {directory} {served}").text()?;
        Ok(git_server::url(name))
    }
}
