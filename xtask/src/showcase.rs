//! The plugin on a made-up fleet in a real API server: its pages as pictures, and how long its views take.

mod browser;
mod plugin;
mod report;
mod sample;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;

pub use self::{
    browser::Browser,
    plugin::{Answer, Plugin, Running},
    sample::Sample,
};
use crate::{loopback::fetch, process::step, workspace};

const COMMANDS: [&str; 5] = ["status", "status -o json", "plan", "plan -o json", "access"];
const REPEATS: usize = 5;

/// The flags of `cargo xtask showcase`.
#[derive(Args)]
pub struct Showcase {
    /// How many nodes the fleet has
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u16).range(3..))]
    nodes: u16,
    /// Use the plugin's debug build, which is ready sooner but slower
    #[arg(long)]
    debug: bool,
    /// Keep the fleet and its dashboard until Enter is pressed
    #[arg(long)]
    keep: bool,
}

impl Showcase {
    /// Prints the timings, and saves the pictures under `target/showcase`.
    pub fn run(self) -> Result<()> {
        let sh = workspace::shell()?;
        let (profile, directory) = if self.debug { ("dev", "debug") } else { ("release", "release") };
        workspace::cargo(&sh).args(["build", "--bin", "kubectl-linuxaid", "--profile", profile]).run()?;
        let target = workspace::target_directory(&sh)?;
        let sample = if self.nodes == 3 { Sample::small() } else { Sample::large(self.nodes.into()) };
        let plane = step("Storing the fleet", || sample.stage())?;
        let plugin = Plugin::new(target.join(directory).join("kubectl-linuxaid"), plane.kubeconfig());
        let (_server, address) = plugin.dashboard()?;
        let (worst, _) = sample.reports.iter().min_by_key(|(_, report)| report.status.state).context("no nodes")?;
        let pages = [("fleet", "/"), ("plan", "/plan"), ("access", "/access"), ("node", &format!("/nodes/{worst}"))];

        println!("| View of {} nodes | Median of {REPEATS} | Slowest |\n| --- | --- | --- |", self.nodes);
        for command in COMMANDS {
            time(&format!("`{command}`"), || {
                let answer = plugin.run(command)?;
                ensure!(answer.err.is_empty(), answer.err);
                Ok(answer.out)
            })?;
        }
        for (name, path) in pages {
            time(&format!("The {name} page"), || fetch(&address, path))?;
        }

        let (mut browser, pictures) = (Browser::start()?, sh.create_dir(target.join("showcase"))?);
        browser.resize(1280, 1048)?;
        for (name, path) in pages {
            browser.open(&format!("http://{address}{path}"))?;
            for scheme in ["light", "dark"] {
                browser.prefer(scheme)?;
                browser.screenshot(&pictures.join(format!("{name}-{}-{scheme}.png", self.nodes)))?;
            }
        }
        drop(browser);
        eprintln!("The pictures are in {}", pictures.display());
        if self.keep {
            eprintln!("See http://{address}/ or use KUBECONFIG={}; Enter ends it.", plugin.kubeconfig.display());
            std::io::stdin().read_line(&mut String::new())?;
        }
        Ok(())
    }
}

fn time(name: &str, view: impl Fn() -> Result<String>) -> Result<()> {
    let once = |_| {
        let start = Instant::now();
        view().map(|_| start.elapsed())
    };
    let mut times: Vec<Duration> = (0..REPEATS).map(once).collect::<Result<_>>()?;
    times.sort();
    println!("| {name} | {:.2} s | {:.2} s |", times[REPEATS / 2].as_secs_f64(), times[REPEATS - 1].as_secs_f64());
    Ok(())
}
