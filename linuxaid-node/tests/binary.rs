//! The agent's binary, started by mistake.

use std::process::Command;

use linuxaid_core::inputs::pod::BRIEFING_VARIABLE;

#[test]
fn does_nothing_outside_a_job() {
    for variables in [&[][..], &[(BRIEFING_VARIABLE, "{}")]] {
        let output = Command::new(env!("CARGO_BIN_EXE_linuxaid-node"))
            .env_clear()
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains("nothing was done"), "{message}");
    }
}
