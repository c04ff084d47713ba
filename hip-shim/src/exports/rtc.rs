//! Run-time compilation. HIP 5 and 6 export the compiler's calls, and we pass them on to it.

use super::declare::*;
use crate::compiler;
use crate::compiler::Status;
use crate::prelude::*;

/// Calls the compiler's function `$name`, which takes these arguments and returns a `$result`.
macro_rules! forward {
    ($name:expr, ($($argument:ident: $type:ty),*) -> $result:ty) => {
        compiler::function($name).ok_or(Error::NotSupported).map(|address| {
            type Function = extern "C" fn($($type),*) -> $result;
            // SAFETY: that is the function's signature in every release.
            let function = unsafe { std::mem::transmute::<*mut (), Function>(address.pointer()) };
            function($($argument),*)
        })
    };
}

/// Declares exports that the compiler has under the same name.
macro_rules! forwarded {
    ($($name:ident ($($argument:ident: $type:ty),*);)*) => {
        plain_exports! {
            $($name($($argument: $type),*) -> Status =>
                forward!(stringify!($name), ($($argument: $type),*) -> Status),
                else compiler::INTERNAL_ERROR;)*
        }
    };
}

/// Declares exports that the compiler has under another name, with its own status codes.
macro_rules! renamed {
    ($($name:ident ($($argument:ident: $type:ty),*) => $theirs:literal;)*) => {
        exports! {
            $($name($($argument: $type),*) =>
                forward!($theirs, ($($argument: $type),*) -> Status).and_then(translate);)*
        }
    };
}

forwarded! {
    hiprtcVersion(major: Address, minor: Address);
    hiprtcCreateProgram(
        program: Address, source: Address, name: Address, header_count: c_int, headers: Address,
        header_names: Address
    );
    hiprtcDestroyProgram(program: Address);
    hiprtcAddNameExpression(program: Address, expression: Address);
    hiprtcCompileProgram(program: Address, option_count: c_int, options: Address);
    hiprtcGetLoweredName(program: Address, expression: Address, name: Address);
    hiprtcGetProgramLog(program: Address, log: Address);
    hiprtcGetProgramLogSize(program: Address, size: Address);
    hiprtcGetCode(program: Address, code: Address);
    hiprtcGetCodeSize(program: Address, size: Address);
    hiprtcGetBitcode(program: Address, code: Address);
    hiprtcGetBitcodeSize(program: Address, size: Address);
    hiprtcLinkCreate(count: c_uint, options: Address, values: Address, link: Address);
    hiprtcLinkAddData(
        link: Address, kind: c_uint, image: Address, size: usize, name: Address, count: c_uint,
        options: Address, values: Address
    );
    hiprtcLinkAddFile(
        link: Address, kind: c_uint, path: Address, count: c_uint, options: Address, values: Address
    );
    hiprtcLinkComplete(link: Address, code: Address, size: Address);
    hiprtcLinkDestroy(link: Address);
}

renamed! {
    hipLinkCreate(count: c_uint, options: Address, values: Address, link: Address) =>
        "hiprtcLinkCreate";
    hipLinkAddData(
        link: Address, kind: c_uint, image: Address, size: usize, name: Address, count: c_uint,
        options: Address, values: Address
    ) => "hiprtcLinkAddData";
    hipLinkAddFile(
        link: Address, kind: c_uint, path: Address, count: c_uint, options: Address, values: Address
    ) => "hiprtcLinkAddFile";
    hipLinkComplete(link: Address, code: Address, size: Address) => "hiprtcLinkComplete";
    hipLinkDestroy(link: Address) => "hiprtcLinkDestroy";
}

plain_exports! {
    hiprtcGetErrorString(status: Status) -> *const c_char =>
        forward!("hiprtcGetErrorString", (status: Status) -> *const c_char),
        else c"libhiprtc is not installed".as_ptr();
}

fn translate(status: Status) -> Result {
    match status {
        compiler::SUCCESS => Ok(()),
        compiler::OUT_OF_MEMORY => Err(Error::OutOfMemory),
        compiler::INVALID_INPUT | compiler::INVALID_PROGRAM | compiler::INVALID_OPTION => {
            Err(Error::InvalidValue)
        }
        compiler::PROGRAM_CREATION_FAILURE => Err(Error::InvalidImage),
        _ => Err(Error::InvalidConfiguration),
    }
}
