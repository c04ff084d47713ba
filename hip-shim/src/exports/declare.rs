//! The macros that implement calls, and that hold each to its header.

use std::ffi::{c_char, c_void};

use crate::ffi::{Address, FileArgument, In, InOut, Out, Text};

#[allow(nonstandard_style, dead_code, clippy::all)]
pub mod declared {
    use wavehost_abi::hip::*;

    include!(concat!(env!("OUT_DIR"), "/declared.rs"));
}

/// Implements calls that return a status. Names that precede one list of parameters share it and
/// its body, and `..` ends a list that ignores the rest. An attribute names the function of
/// `entry` to enter through, in place of `call`.
macro_rules! exports {
    ($($(#[$entry:ident])? $($call:ident),+ ($($parameters:tt)*) => $body:expr;)*) => {$(
        implement!(true, [$($call)+] ($($parameters)*), |name| through!($($entry)?)(name, || $body));
    )*};
}

/// Implements calls that leave the last error alone. Each says what it returns if its body fails.
macro_rules! plain_exports {
    ($($($call:ident),+ ($($parameters:tt)*) -> $result:ty => $body:expr, else $otherwise:expr;)*) => {$(
        implement!(true, [$($call)+] ($($parameters)*), |name| {
            let result = through!(guard)(name, || $body).unwrap_or($otherwise);
            to_c::<Self::Output, $result, _>(result)
        });
    )*};
}

/// Refuses calls that are not built: after a check of their arguments, or with a value of their own.
macro_rules! unbuilt {
    ($($($call:ident),+ ($($parameters:tt)*) -> $result:ty => $value:expr;)*) => {$(
        implement!(false, [$($call)+] ($($parameters)*), |name| {
            through!(guard)(name, || through!(unbuilt)(name)).unwrap_or($value as $result)
        });
    )*};
    ($($(#[$entry:ident])? $($call:ident),+ ($($parameters:tt)*) => $check:expr;)*) => {$(
        implement!(false, [$($call)+] ($($parameters)*), |name| through!($($entry)?)(name, || {
            $check.and_then(|_| through!(unbuilt)(name))
        }));
    )*};
}

macro_rules! through {
    () => {
        $crate::exports::entry::call
    };
    ($entry:ident) => {
        $crate::exports::entry::$entry
    };
}

/// Every check is of a lone token of the declaration, which makes rustc report it there.
macro_rules! implement {
    ($works:literal, [$($call:ident)+] $parameters:tt, |$name:ident| $run:expr) => {$(
        const _: () = {
            use declared::{Built, $call};

            impl Built for $call {
                const WORKS: bool = $works;

                #[inline(always)]
                unsafe fn run($name: &'static str, _arguments: Self::Parameters) -> Self::Output {
                    implement!(@take $call _arguments $parameters);
                    $run
                }
            }
        };
    )+};
    (@take $call:ident $all:ident ($($argument:ident: $type:ty,)* ..)) => {
        let ($($argument,)* ..) = $all;
        // SAFETY: they are a C caller's.
        $(let $argument = unsafe { Argument($argument).read::<$type, _>() };)*
    };
    (@take $call:ident $all:ident ($($argument:ident: $type:ty),*)) => {
        let () = declared::CallsOfArity::<{ <[&str]>::len(&[$(stringify!($argument)),*]) }>::$call;
        implement!(@take $call $all ($($argument: $type,)* ..));
    };
}

pub(super) use exports;
pub(super) use implement;
pub(super) use plain_exports;
pub(super) use through;
pub(super) use unbuilt;

/// A type of ours that may stand where a header has `C`. `Why` only keeps the rules apart.
///
/// # Safety
/// What a C caller passes as a `C` must be a good value of this type.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot stand for the header's `{C}`")]
pub unsafe trait StandsFor<C, Why = ()> {}

/// Says that types stand for C's. The size is checked where a value is passed.
macro_rules! stand_for {
    ($($([$($generics:tt)*])? $ours:ident $(<$inner:ty>)? => $c:ty $(, $why:ty)?;)*) => {$(
        // SAFETY: each is a number, or wraps C's pointer, or is checked before it is followed.
        unsafe impl<$($($generics)*)?> StandsFor<$c $(, $why)?> for $ours $(<$inner>)? {}
    )*};
}

pub(super) use stand_for;

/// The reason that a pointer to anything stands for a pointer to `void`.
pub struct Untyped;

stand_for! {
    [T] T => T;
    u32 => i32;
    i32 => u32;
    u64 => usize;
    [C] Address => *const C;
    [C] Address => *mut C;
    Text => *const c_char;
    Text => *mut c_char;
    FileArgument => *mut c_void;
    [T: StandsFor<C, Why>, C, Why] In<T> => *const C, (Why,);
    [T: StandsFor<C, Why>, C, Why] In<T> => *mut C, (Why,);
    [T: StandsFor<C, Why>, C, Why] Out<T> => *mut C, (Why,);
    [T: StandsFor<C, Why>, C, Why] InOut<T> => *mut C, (Why,);
    [T] In<T> => *const c_void, Untyped;
    [T] In<T> => *mut c_void, Untyped;
    [T] Out<T> => *mut c_void, Untyped;
}

/// What a C caller has passed.
pub struct Argument<C>(pub C);

impl<C> Argument<C> {
    /// # Safety
    /// It must be a C caller's.
    #[inline(always)]
    pub unsafe fn read<T: StandsFor<C, Why>, Why>(self) -> T {
        const { assert!(size_of::<T>() == size_of::<C>()) };
        // SAFETY: the trait's promise.
        unsafe { std::mem::transmute_copy(&self.0) }
    }
}

#[inline(always)]
pub fn to_c<C, T: StandsFor<C, Why>, Why>(result: T) -> C {
    const { assert!(size_of::<T>() == size_of::<C>()) };
    // SAFETY: C's types have no invalid values.
    unsafe { std::mem::transmute_copy(&result) }
}
