//! What the tests and the example stand on.

pub mod browser;
pub mod github;
pub mod loopback;
pub mod model;
pub mod postgres;
pub mod processes;
pub mod project;
pub mod proxy;
pub mod service;
pub mod visitor;
pub mod world;
