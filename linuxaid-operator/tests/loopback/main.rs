//! The operator against a real etcd, API server and controller manager, with only the rights that the chart gives it.

mod adapter;
mod alerts;
mod service;
mod watches;
mod world;
