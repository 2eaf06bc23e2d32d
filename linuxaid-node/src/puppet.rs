//! The `Puppet` port: `puppet apply` on the host, with its log passed on as it is written.

pub mod log;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use linuxaid_core::ports::host::{Command, Finished, HostFile, NodeHost, ROOT};
use linuxaid_core::ports::puppet::report::{LogEntry, TransactionReport};
use linuxaid_core::ports::puppet::{AnyReviewer, Applied, Apply, Puppet, Reviewer};
use linuxaid_core::run::paths::{CONFDIR, ENVIRONMENTS, RUNTIME, STATE};
use linuxaid_core::{assignment::Mode, reason::Problem, reason::Reason};

use self::log::Log;
use crate::host::NsenterHost;

/// Puppet waits for up to this long before its catalog is reviewed.
const POLL: Duration = Duration::from_millis(20);
const SCRIPTS: [(&str, &str); 6] = [
    ("bytecode.rb", include_str!("puppet/bytecode.rb")),
    ("preload.rb", include_str!("puppet/preload.rb")),
    ("privacy.rb", include_str!("puppet/privacy.rb")),
    ("review.rb", include_str!("puppet/review.rb")),
    ("reduce.rb", include_str!("puppet/reduce.rb")),
    ("trace.rb", include_str!("puppet/trace.rb")),
];

/// The Puppet of a host.
pub struct HostPuppet<'a> {
    host: &'a NsenterHost,
}

impl<'a> HostPuppet<'a> {
    /// Runs Puppet on `host`, whose lock the caller holds.
    pub fn new(host: &'a NsenterHost) -> Self {
        Self { host }
    }

    /// Runs the command, passes its log on, and has its catalog reviewed.
    async fn follow(&self, command: &Command, reviewer: &dyn Reviewer) -> Result<(Finished, Log), Problem> {
        let files = self.host.files();
        let mut log = Log::new(files.open_file(&path("log.jsonl"), ROOT)?)
            .hiding(files.open_file(&path("decrypted.jsonl"), ROOT)?);
        // Puppet waits for this lock, and then applies nothing unless it finds an answer.
        let (mut lock, mut reviewed) = (files.try_lock(&path("review.lock"))?, Ok(()));
        let mut execution = self.host.execute(command);
        let finished = loop {
            let ended = tokio::time::timeout(POLL, &mut execution).await;
            log.pass_on();
            if let Ok(finished) = ended {
                break finished?;
            }
            if lock.is_some() && files.exists(&path("catalog.json")) != Ok(false) {
                reviewed = self.review(reviewer).await;
                lock = None;
            }
        };
        reviewed?;
        // Puppet writes here only before its log is open, as when Ruby cannot load it.
        let output = finished.output.trim();
        if !output.is_empty() {
            tracing::info!("{output}");
            if log.errors.is_empty() {
                log.errors.push(LogEntry { level: "err".into(), message: output.into(), ..LogEntry::default() });
            }
        }
        Ok((finished, log))
    }

    async fn review(&self, reviewer: &dyn Reviewer) -> Result<(), Problem> {
        let (files, started) = (self.host.files(), Instant::now());
        let file = files.read(&path("catalog.json"), ROOT)?;
        // The parser's own words could quote a secret.
        let catalog = file.and_then(|file| serde_json::from_slice(&file.content).ok()).ok_or_else(|| {
            Problem::new(Reason::PuppetIncomplete, "Puppet's catalog is unreadable, so nothing was applied.")
        })?;
        let skipped = reviewer.review(&catalog).await?;
        files.write(&path("skip.json"), &HostFile::private(serde_json::json!(skipped).to_string()))?;
        tracing::info!(
            "Checked {} resources against the ledger in {:.0?}.",
            catalog.resources.len(),
            started.elapsed()
        );
        Ok(())
    }

    fn report(&self) -> Result<TransactionReport, String> {
        let file = self.host.files().read(&path("report.yaml"), ROOT).map_err(|error| error.to_string())?;
        TransactionReport::parse(&file.ok_or("it wrote none")?.text())
            .map_err(|error| format!("it is unreadable: {error}"))
    }
}

#[async_trait]
impl Puppet for HostPuppet<'_> {
    async fn apply<'a>(&self, request: &Apply, reviewer: AnyReviewer<'a>) -> Result<Applied, Problem> {
        let files = self.host.files();
        // An earlier report must never pass for this run's.
        files.remove(&path(""))?;
        let others = [("puppet.conf", &*request.configuration), ("log.jsonl", ""), ("decrypted.jsonl", "")];
        for (name, text) in SCRIPTS.into_iter().chain(others) {
            files.write(&path(name), &HostFile::private(text))?;
        }
        if let Some(reduction) = &request.reduction {
            files.write(&path("reduction.json"), &HostFile::private(serde_json::json!(reduction).to_string()))?;
            files.make_directory(&bytecode(), 0o700)?;
        }
        let followed = self.follow(&command(request), reviewer).await;
        let [began, trace] = ["began.json", "trace.json"].map(|name| files.read(&path(name), ROOT).ok().flatten());
        let looked_up = began.as_ref().and_then(|file| serde_json::from_slice(&file.content).ok());
        let trace = trace.and_then(|file| serde_json::from_slice(&file.content).ok());
        let applied = followed.map(|(Finished { exit, .. }, Log { errors, decrypted, .. })| Applied {
            exit,
            began: began.is_some(),
            report: self.report(),
            errors,
            looked_up,
            trace,
            decrypted,
        });
        if let Err(error) = files.remove(&path("")) {
            tracing::warn!("{error}");
        }
        applied
    }
}

fn command(request: &Apply) -> Command {
    let Apply { agent, mode, manifest, debug, time_limit, reduction, .. } = request;
    let (mut scripts, mut environment) = (&["preload.rb"][..], request.environment.clone());
    if reduction.is_some() {
        scripts = &["bytecode.rb", "preload.rb", "reduce.rb"];
        environment.extend([("LINUXAID_BYTECODE".into(), bytecode()), ("LINUXAID_CODE".into(), ENVIRONMENTS.into())]);
    }
    environment.extend(request.public_ip_fact.then(|| ("LINUXAID_PUBLIC_IP".into(), "yes".into())));
    let mut words = vec![agent.ruby.to_owned()];
    words.extend(scripts.iter().map(|name| format!("-r{}", path(name))));
    words.extend(
        [agent.puppet, "apply", "--detailed-exitcodes", "--color=false", "--confdir", CONFDIR].map(String::from),
    );
    for (option, name) in [
        ("--config", "puppet.conf"),
        ("--logdest", "log.jsonl"),
        ("--lastrunreport", "report.yaml"),
        ("--lastrunfile", "summary.yaml"),
    ] {
        words.extend([option.to_owned(), path(name)]);
    }
    words.push(if *mode == Mode::Report { "--noop" } else { "--no-noop" }.to_owned());
    words.extend(debug.then(|| "--debug".to_owned()));
    words.push(manifest.clone());
    Command { words, environment, time_limit: *time_limit }
}

fn bytecode() -> String {
    format!("{STATE}/bytecode")
}

fn path(name: &str) -> String {
    format!("{RUNTIME}/puppet/{name}")
}
