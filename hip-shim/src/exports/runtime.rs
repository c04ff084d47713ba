//! What only compiler-generated code and tools call.

use std::ptr;

use half::f16;

use super::declare::*;
use crate::modules::SymbolKind;
use crate::platform::HIP;
use crate::prelude::*;

const BUILD_NAME: &str = concat!("Wavehost ", env!("CARGO_PKG_VERSION"), "\0");

// The registration calls take further arguments, which repeat these or mean nothing on AMD GPUs.
plain_exports! {
    __hipRegisterFatBinary(wrapper: Address) -> FatBinaryHandle =>
        HIP.registry.register_binary(wrapper),
        else FatBinaryHandle::NULL;
    __hipUnregisterFatBinary(binary: FatBinaryHandle) -> () =>
        HIP.registry.unregister(binary),
        else ();
    __hipRegisterFunction(binary: FatBinaryHandle, key: Address, name: Text, ..) -> () =>
        HIP.registry.register(binary, key, name, SymbolKind::Kernel),
        else ();
    __hipRegisterVar(binary: FatBinaryHandle, key: Address, name: Text, ..) -> () =>
        HIP.registry.register(binary, key, name, SymbolKind::Variable),
        else ();
    __hipRegisterManagedVar(
        binary: FatBinaryHandle, pointer: Out<Address>, first_value: In<u8>, name: Text,
        size: usize, alignment: c_uint
    ) -> () => {
        // Without a GPU, host code can still use the variable where its first value lies.
        let (key, bytes) = (pointer.address(), first_value.slice(size)?);
        let shared = HIP.registry.register_managed(binary, key, name, bytes, alignment as usize);
        pointer.set(shared.unwrap_or(first_value.address()))
    }, else ();

    // Old host compilers call these for `_Float16`.
    __gnu_h2f_ieee(bits: u16) -> f32 => Ok(f16::from_bits(bits).to_f32()), else f32::NAN;
    __gnu_f2h_ieee(value: f32) -> u16 =>
        Ok(f16::from_f32(value).to_bits()),
        else f16::NAN.to_bits();

    amd_dbgapi_get_build_name() -> *const c_char =>
        Ok(BUILD_NAME.as_ptr().cast()),
        else ptr::null();
}
