//! The git adapter against real `git http-backend`, `sshd` and `tinyproxy`, all on loopback.

mod checkout;
mod client;
mod http_server;
mod modules;
mod network;
mod origin;
mod refs;
mod signers;
mod ssh_server;
