//! From C's arguments to checked Rust values.
//!
//! The pointer types here are made only by an export, and carry its caller's promise that a
//! pointer is null or leads to what the header says.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::BorrowedFd;
use std::{mem, slice};

use wavehost_abi::hsa::*;

use crate::status::{INVALID_ARGUMENT, Result, call_back, require};

/// A parameter of an implementation, made from the C argument `C`.
pub trait FromC<C>: Sized {
    /// # Safety
    /// A pointer must be null or, until the call returns, what the header says.
    unsafe fn from_c(argument: C) -> Result<Self>;
}

impl<T> FromC<T> for T {
    #[inline]
    unsafe fn from_c(argument: T) -> Result<Self> {
        Ok(argument)
    }
}

/// Which of several wrong arguments a call reports.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    First,
    /// A null pointer or a number out of range comes before a wrong handle.
    InvalidArgument,
}

/// All that a C caller has passed.
pub struct Arguments<C>(C);

impl<C> Arguments<C> {
    /// # Safety
    /// As for [`FromC::from_c`].
    #[inline(always)]
    pub unsafe fn new(arguments: C) -> Self {
        Self(arguments)
    }
}

/// A function that takes the tuple `Rust`, which is made from the tuple `C`, and gives a `T`.
#[diagnostic::on_unimplemented(message = "the implementation does not take the header's `{C}`")]
pub trait Takes<C, Rust, T> {
    fn take(self, arguments: Arguments<C>, blame: Blame) -> Result<T>;
}

macro_rules! takes {
    ($($argument:ident: $c:ident => $rust:ident),*) => {
        impl<F, T, $($c, $rust: FromC<$c>),*> Takes<($($c,)*), ($($rust,)*), T> for F
        where
            F: FnOnce($($rust),*) -> Result<T>,
        {
            #[inline(always)]
            fn take(self, arguments: Arguments<($($c,)*)>, _blame: Blame) -> Result<T> {
                let Arguments(($($argument,)*)) = arguments;
                // SAFETY: whoever made `arguments` has vouched for them.
                $(let $argument = unsafe { $rust::from_c($argument) };)*
                $(require(_blame == Blame::First || !matches!($argument, Err(INVALID_ARGUMENT)))?;)*
                self($($argument?),*)
            }
        }
        takes!(@fewer $($argument: $c => $rust),*);
    };
    (@fewer $first:ident: $c:ident => $rust:ident $(, $($rest:tt)*)?) => { takes!($($($rest)*)?); };
    (@fewer) => {};
}

takes!(
    a: C0 => R0, b: C1 => R1, c: C2 => R2, d: C3 => R3, e: C4 => R4, f: C5 => R5, g: C6 => R6,
    h: C7 => R7, i: C8 => R8, j: C9 => R9
);

/// Implements [`FromC`]. Any generic parameters come first, in brackets.
macro_rules! conversions {
    ($($(#[$meta:meta])* $([$($generics:tt)*])? |$argument:ident: $from:ty| -> $to:ty $body:block)*) => {$(
        $(#[$meta])*
        impl<$($($generics)*)?> $crate::convert::FromC<$from> for $to {
            #[inline]
            unsafe fn from_c($argument: $from) -> $crate::status::Result<Self> $body
        }
    )*};
}
pub(crate) use conversions;

/// A pointer that is not null, taken as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub u64);

/// The program's own pointer, which is only ever handed back to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserData(usize);

impl UserData {
    pub fn pointer(self) -> *mut c_void {
        self.0 as _
    }
}

/// A size or count that is not zero.
#[derive(Clone, Copy)]
pub struct Size(pub u64);

/// A member of an enumeration whose values run from `FIRST` to `LAST`.
#[derive(Clone, Copy)]
pub struct Member<const FIRST: u32, const LAST: u32>(pub u32);

/// Options for a finalizer, which we do not have.
pub type Options = *const c_char;
pub type Profile = Member<HSA_PROFILE_BASE, HSA_PROFILE_FULL>;
pub type Access = Member<HSA_ACCESS_PERMISSION_RO, HSA_ACCESS_PERMISSION_RW>;

conversions! {
    |size: usize| -> Size { require(size > 0).map(|()| Self(size as u64)) }
    |pointer: *const c_void| -> Address { require(!pointer.is_null()).map(|()| Self(pointer as u64)) }
    |pointer: *mut c_void| -> Address { require(!pointer.is_null()).map(|()| Self(pointer as u64)) }
    |pointer: *mut c_void| -> UserData { Ok(Self(pointer as usize)) }
    |size: usize| -> u64 { Ok(size as u64) }
    [const FIRST: u32, const LAST: u32] |value: u32| -> Member<FIRST, LAST> {
        require((FIRST..=LAST).contains(&value)).map(|()| Self(value))
    }
    [T] |pointer: *const T| -> Option<&T> {
        // SAFETY: the caller's promise.
        Ok(unsafe { pointer.as_ref() })
    }
    [T] |pointer: *const T| -> &T {
        // SAFETY: the caller's promise.
        unsafe { pointer.as_ref() }.ok_or(INVALID_ARGUMENT)
    }
    [T] |pointer: *mut T| -> &mut T {
        // SAFETY: the caller's promise.
        unsafe { pointer.as_mut() }.ok_or(INVALID_ARGUMENT)
    }
    |pointer: *const c_char| -> &str {
        require(!pointer.is_null())?;
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(pointer) }.to_str().map_err(|_| INVALID_ARGUMENT)
    }
    |pointer: *const c_char| -> Option<&str> {
        // SAFETY: the caller's promise.
        (!pointer.is_null()).then(|| unsafe { <&str>::from_c(pointer) }).transpose()
    }
    |descriptor: c_int| -> BorrowedFd<'_> {
        // SAFETY: the caller keeps it open until the call returns.
        require(descriptor >= 0).map(|()| unsafe { Self::borrow_raw(descriptor) })
    }
    [T] |pointer: *mut T| -> Out<T> { require(!pointer.is_null()).map(|()| Self(pointer)) }
    [T] |pointer: *mut T| -> Option<Out<T>> { Ok((!pointer.is_null()).then_some(Out(pointer))) }
    [T] |pointer: *const T| -> Array<T> { Ok(Self(pointer.cast_mut())) }
    [T] |pointer: *mut T| -> Array<T> { Ok(Self(pointer)) }
}

/// Where a result goes.
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn put(self, value: T) -> Result {
        // SAFETY: the pointer is not null, and the caller's promise.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }
}

/// Where the answer to a query goes. The attribute decides its type.
pub type Answer = Out<c_void>;

impl Answer {
    pub fn is<T>(self, value: T) -> Result {
        Out(self.0.cast()).put(value)
    }

    pub fn bytes(self, bytes: &[u8]) -> Result {
        Array(self.0.cast()).fill(bytes.iter().copied())
    }

    /// Fills a field of `size` bytes with as much of `text` as leaves room for a terminator.
    pub fn text(self, text: &str, size: usize) -> Result {
        let padded = text.bytes().take(size - 1).chain(std::iter::repeat(0));
        Array(self.0.cast()).fill(padded.take(size))
    }
}

/// An array whose length is another argument. It may be null if that is zero.
pub struct Array<T>(*mut T);

impl<T: Copy> Array<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// `length` must be the one that the caller gave.
    pub fn first(&self, length: impl TryInto<usize>) -> Result<&[T]> {
        match length.try_into() {
            Ok(0) => Ok(&[]),
            // SAFETY: the caller's promise.
            Ok(length) if !self.is_null() => Ok(unsafe { slice::from_raw_parts(self.0, length) }),
            _ => Err(INVALID_ARGUMENT),
        }
    }

    /// Converts an array of handles.
    pub fn each<U: FromC<T>>(
        &self,
        length: impl TryInto<usize>,
    ) -> Result<smallvec::SmallVec<[U; 8]>> {
        // SAFETY: the caller's promise covers the elements.
        self.first(length)?.iter().map(|&element| unsafe { U::from_c(element) }).collect()
    }

    /// Serves each of one or more requests in place, whatever becomes of the others. Gives the
    /// first failure.
    pub fn serve_all(self, count: u32, mut serve: impl FnMut(&mut T) -> Result) -> Result {
        require(count > 0)?;
        let mut requests = self.first(count)?.to_vec();
        let outcomes = Vec::from_iter(requests.iter_mut().map(&mut serve));
        self.fill(requests).and(outcomes.into_iter().collect())
    }

    /// There must be no more `values` than the caller has room for.
    pub fn fill(self, values: impl IntoIterator<Item = T>) -> Result {
        require(!self.is_null())?;
        values
            .into_iter()
            .enumerate()
            .try_for_each(|(at, value)| Out(self.0.wrapping_add(at)).put(value))
    }
}

/// The program promises that its callbacks take what the header says, so they are safe to call.
macro_rules! callbacks {
    ($(($($parameter:ident),*))*) => {$(
        impl<$($parameter,)* R> FromC<Option<unsafe extern "C" fn($($parameter),*) -> R>>
            for Option<extern "C" fn($($parameter),*) -> R>
        {
            unsafe fn from_c(function: Option<unsafe extern "C" fn($($parameter),*) -> R>) -> Result<Self> {
                // SAFETY: the two types differ only in the promise.
                Ok(unsafe { mem::transmute_copy(&function) })
            }
        }

        impl<$($parameter,)* R> FromC<Option<unsafe extern "C" fn($($parameter),*) -> R>>
            for extern "C" fn($($parameter),*) -> R
        {
            unsafe fn from_c(function: Option<unsafe extern "C" fn($($parameter),*) -> R>) -> Result<Self> {
                // SAFETY: the caller's promise.
                unsafe { Option::<Self>::from_c(function) }?.ok_or(INVALID_ARGUMENT)
            }
        }
    )*};
}

callbacks!((A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));

/// A callback that an iteration calls with each handle.
pub type Visitor<H> = extern "C" fn(H, *mut c_void) -> hsa_status_t;

/// Stops at the first visit that does not succeed.
pub fn visit_each<H>(
    handles: impl IntoIterator<Item = H>,
    visit: Visitor<H>,
    data: UserData,
) -> Result {
    handles.into_iter().try_for_each(|handle| call_back(|| visit(handle, data.pointer())))
}
