//! Tests through the public interface, on files that they build themselves.

mod files;
mod inferring;
mod photos;
mod plain;
mod reading;
mod real;
mod refusing;
mod scaling;
mod schema;
mod splitting;
mod tables;
mod texts;
mod workbooks;
