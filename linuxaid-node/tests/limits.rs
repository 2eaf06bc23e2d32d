//! Input far past a limit, in a process with a cap on memory and CPU time.

use std::{
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
};

use linuxaid_core::ports::{cluster::JobOutput, host::FileFault, puppet::report::TransactionReport};
use linuxaid_core::{assignment::Mode, hiera::SecretLayer, outcome::wire, reason::Reason};
use linuxaid_node::{host::Files, puppet::log::Log};
use rustix::process::{Resource, Rlimit, getuid, setrlimit};

fn cap() {
    for (resource, most) in [(Resource::Data, 256 << 20), (Resource::Cpu, 60)] {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) }).unwrap();
    }
}

/// YAML whose last alias stands for 10^30 values.
fn tenfold() -> String {
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10)));
    "a0: &a0 x\n".to_owned() + &String::from_iter(levels)
}

#[test]
fn a_secret_is_refused() {
    cap();
    for (text, words) in [
        (tenfold(), "more than 50000 entries"),
        (format!("a:\n{}x", "- ".repeat(100_000)), "nest deeper"),
        (format!("a: {}", "x".repeat(1 << 20)), "larger than 250000 bytes"),
    ] {
        let problem = SecretLayer::parse("data", &[("a.yaml".into(), text.into())].into()).err().unwrap();
        assert!(problem.reason == Reason::InvalidData && problem.message.contains(words), "{problem:?}");
    }
}

#[test]
fn a_report_is_refused() {
    cap();
    let directory = tempfile::tempdir().unwrap();
    File::create(directory.path().join("report.yaml")).unwrap().set_len(1 << 34).unwrap();
    let read = Files::open(directory.path()).unwrap().read("/report.yaml", getuid().as_raw());
    assert_eq!(read.err().unwrap().fault, FileFault::TooLarge);

    let report = |value: &str| {
        let rest = "status: unchanged\ntransaction_completed: true\nnoop: true\nlogs: []\n";
        format!("{}{rest}resource_statuses:\n  A:\n    events:\n    - desired_value: {value}\n", tenfold())
    };
    assert!(TransactionReport::parse(&report("*a1")).is_ok());
    assert!(TransactionReport::parse(&report("*a29")).is_err());
    assert!(TransactionReport::parse(&report(&("[".repeat(1000) + &"]".repeat(1000)))).is_err());
}

#[test]
fn a_result_is_refused() {
    cap();
    let output = JobOutput { message: "[".repeat(8 << 20), ..JobOutput::default() };
    let problem = wire::decode(Default::default(), Mode::Report, &output).summary.problem.unwrap();
    assert!(problem.message.contains("too large"), "{problem:?}");
}

#[test]
fn a_log_is_passed_on_without_being_kept() {
    cap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("log.jsonl");
    let entry = |message: &str| format!("{{\"level\": \"err\", \"message\": \"{message}\"}}\n");
    fs::write(&path, &entry("first")[..20]).unwrap();
    let mut log = Log::new(File::open(&path).ok());
    log.pass_on();

    let mut file = File::options().write(true).open(&path).unwrap();
    file.write_all(entry("first").as_bytes()).unwrap();
    file.seek(SeekFrom::Current(512 << 20)).unwrap();
    file.write_all((entry("endless") + &entry("last") + &entry(&"x".repeat(10_000)).repeat(1000)).as_bytes()).unwrap();
    log.pass_on();
    assert_eq!([&log.errors[0].message, &log.errors[1].message], ["first", "last"]);
    assert!(log.errors.len() < 500, "{}", log.errors.len());
}
