//! The plugin on a made-up fleet in a real API server, for tests and for pictures of the dashboard.

mod browser;
mod report;
mod sample;

use anyhow::{Context, Result};
use clap::Args;

pub use self::{browser::Browser, sample::Sample};
use crate::{plugin::Plugin, process::step, workspace};

/// The flags of `cargo xtask showcase`.
#[derive(Args)]
pub struct Showcase {
    /// How many nodes the fleet has
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u16).range(3..))]
    nodes: u16,
    /// Keep the fleet and its dashboard until Enter is pressed
    #[arg(long)]
    keep: bool,
}

impl Showcase {
    /// Saves the pictures under `target/showcase`.
    pub fn run(self) -> Result<()> {
        let sh = workspace::shell()?;
        workspace::cargo(&sh).args(["build", "--bin", "kubectl-linuxaid"]).run()?;
        let target = workspace::target_directory(&sh)?;
        let sample = if self.nodes == 3 { Sample::small() } else { Sample::large(self.nodes.into()) };
        let plane = step("Storing the fleet", || sample.stage())?;
        let plugin = Plugin::new(target.join("debug/kubectl-linuxaid"), plane.kubeconfig());
        let dashboard = plugin.dashboard()?;
        let (worst, _) = sample.reports.iter().min_by_key(|(_, report)| report.status.state).context("no nodes")?;
        let pages = [("fleet", "/"), ("plan", "/plan"), ("access", "/access"), ("node", &format!("/nodes/{worst}"))];

        let (mut browser, pictures) = (Browser::start()?, sh.create_dir(target.join("showcase"))?);
        browser.resize(1280, 1048)?;
        for (name, path) in pages {
            browser.open(&dashboard.url(path))?;
            for scheme in ["light", "dark"] {
                browser.prefer(scheme)?;
                browser.screenshot(&pictures.join(format!("{name}-{}-{scheme}.png", self.nodes)))?;
            }
        }
        drop(browser);
        eprintln!("The pictures are in {}", pictures.display());
        if self.keep {
            eprintln!("See {} or use KUBECONFIG={}; Enter ends it.", dashboard.url("/"), plugin.kubeconfig.display());
            std::io::stdin().read_line(&mut String::new())?;
        }
        Ok(())
    }
}
