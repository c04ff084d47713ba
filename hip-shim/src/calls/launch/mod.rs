//! The calls that launch kernels.

mod several;
mod request;
mod entry;
mod configuration;

pub use configuration::Configuration;
pub use entry::Entry;
pub use request::Request;
pub use several::launch_on_each;
