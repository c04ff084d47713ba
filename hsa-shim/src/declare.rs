//! The macro that implements calls, and that holds each to its header.

#[allow(nonstandard_style, dead_code, clippy::all)]
pub mod declared {
    use wavehost_abi::hsa::*;

    include!(concat!(env!("OUT_DIR"), "/declared.rs"));
}

/// Gives calls their implementations: functions or closures with a parameter for each of the
/// header's. A call is named without its memory order. An attribute names the function of `entry`
/// to enter through, in place of `call`.
macro_rules! exports {
    ($($(#[$entry:ident])? $call:ident => $function:expr;)*) => {$(
        impl $crate::declare::declared::Built for $crate::declare::declared::$call {
            #[inline(always)]
            unsafe fn run(name: &'static str, arguments: Self::Parameters) -> Self::Output {
                use $crate::convert::{Arguments, Takes};
                // SAFETY: they are a C caller's.
                let arguments = unsafe { Arguments::new(arguments) };
                exports!(@through $($entry)?)(name, |blame| {
                    Takes::<Self::Parameters, _, _>::take($function, arguments, blame)
                })
            }
        }
    )*};
    (@through) => { $crate::entry::call };
    (@through $entry:ident) => { $crate::entry::$entry };
}
pub(crate) use exports;
