//! The chart, rendered by the `helm` on the PATH.

mod examples;
mod helm;
mod objects;
mod values;
