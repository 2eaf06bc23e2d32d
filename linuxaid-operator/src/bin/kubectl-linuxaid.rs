//! `kubectl linuxaid`: sees and steers the fleet.

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    linuxaid_operator::plugin::main().await
}
