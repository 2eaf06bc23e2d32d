//! What the chart tells the operator, and its log.

use std::{fmt, io::IsTerminal, net::SocketAddr};

use clap::{Parser, ValueEnum};
use jiff::Timestamp;
use linuxaid_core::text;
use tracing_subscriber::fmt::format::{DefaultFields, FormatFields, Writer};
use tracing_subscriber::{EnvFilter, field::RecordFields, filter::LevelFilter};

/// Runs Puppet on a cluster's nodes through Jobs. The Helm chart linuxaid-agents starts and configures it.
#[derive(Debug, Parser)]
#[command(name = "linuxaid-operator", version)]
pub struct Options {
    /// The release's namespace.
    #[arg(long, env = "LINUXAID_NAMESPACE")]
    pub namespace: String,
    /// Helm's full name of the release. The settings are in the ConfigMap FULLNAME-settings.
    #[arg(long, env = "LINUXAID_FULLNAME")]
    pub fullname: String,
    /// This operator's name in the leader election. No two may share one.
    #[arg(long, env = "LINUXAID_POD_NAME")]
    pub pod_name: String,
    /// The time of the last `kubectl rollout restart`, which asks for a run on every node.
    #[arg(long, env = "LINUXAID_RESTARTED_AT", default_value = "", hide_default_value = true)]
    pub restarted_at: String,
    /// The form of the log. RUST_LOG sets its level.
    #[arg(long, env = "LINUXAID_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// Where to serve /healthz, /readyz and /metrics: the first address that can be bound.
    #[arg(long, env = "LINUXAID_LISTEN", value_delimiter = ',', default_value = "[::]:8080,0.0.0.0:8080")]
    pub listen: Vec<SocketAddr>,
}

/// The form of the log.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    /// One line for a person.
    Text,
    /// One JSON object a line.
    Json,
}

impl Options {
    /// Sends the process's log to standard output. The audit trail is in it at every level.
    pub fn start_log(&self) {
        let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
        let filter = filter.add_directive("audit=info".parse().expect("the directive is valid"));
        let log = tracing_subscriber::fmt().with_env_filter(filter);
        match self.log_format {
            LogFormat::Text => log.fmt_fields(OneLine).with_ansi(std::io::stdout().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
    }

    /// Other tools write this annotation too, so one that is no time must not keep the operator from starting.
    pub(super) fn restart_time(&self) -> Option<Timestamp> {
        let text = Some(&self.restarted_at).filter(|text| !text.is_empty())?;
        text.parse().inspect_err(|error| tracing::warn!(%error, "the restart at {text:?} starts no runs")).ok()
    }
}

/// Keeps an entry's message and fields on its line, so that text from a node cannot pass for another entry.
struct OneLine;

impl<'a> FormatFields<'a> for OneLine {
    fn format_fields<R: RecordFields>(&self, mut line: Writer<'a>, fields: R) -> fmt::Result {
        let mut plain = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut plain), fields)?;
        text::write_on_one_line(&mut line, &plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_or_field_starts_a_line_of_the_text_log() {
        let forged = "failed\naudit: approved\r\u{b}\u{85}\u{2028}\u{202e}\x1b[2K é";
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = tracing_subscriber::fmt().fmt_fields(OneLine).with_ansi(false).with_writer(file.reopen().unwrap());
        tracing::subscriber::with_default(log.finish(), || {
            let error: Box<dyn std::error::Error> = forged.into();
            let _span = tracing::info_span!("pass", node = %forged).entered();
            tracing::info!(shown = %forged, quoted = forged, error, "{forged}");
        });
        let written = std::fs::read_to_string(file.path()).unwrap();
        let line = written.strip_suffix('\n').unwrap();
        assert!(line.chars().all(|c| matches!(c, ' '..='~' | 'é')), "{line:?}");
        assert_eq!(line.matches(r"failed\naudit: approved\r").count(), 5, "{line}");
    }
}
