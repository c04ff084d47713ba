//! The client's memory, as an ioctl's arguments point to it.

use bytemuck::Pod;

use super::refusal::{Result, require};

/// Proof that the pointers in the current ioctl's arguments may be followed.
#[derive(Clone, Copy)]
pub struct Client {
    arguments: u64,
    /// Their size, as the request gives it.
    pub size: usize,
}

impl Client {
    /// # Safety
    /// Every address given to this value's methods must be null, or valid for that use.
    pub unsafe fn new(request: u32, arguments: u64) -> Self {
        Self { arguments, size: (request >> 16 & 0x3fff) as usize }
    }

    /// The address of `count` elements that follow the arguments' fixed part, which is a `T`.
    pub fn after<T, Element>(self, count: usize) -> Result<u64> {
        require!(
            size_of::<T>() + count * size_of::<Element>() <= self.size,
            EINVAL,
            "the request's size, {}, leaves out what follows the arguments",
            self.size
        );
        Ok(self.arguments + size_of::<T>() as u64)
    }

    pub fn read<T: Pod>(self, address: u64, count: usize) -> Result<Vec<T>> {
        require!(address != 0 || count == 0, EFAULT, "a pointer in the arguments is null");
        // SAFETY: the address is valid by the contract of `new`, and any bytes make a `T`.
        Ok((0..count)
            .map(|index| unsafe { (address as *const T).add(index).read_unaligned() })
            .collect())
    }

    pub fn write<T: Pod>(self, address: u64, values: &[T]) -> Result {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if !bytes.is_empty() {
            require!(address != 0, EFAULT, "a pointer in the arguments is null");
            // SAFETY: the address is valid by the contract of `new`.
            unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }

    /// Borrows pages that the client offers to the GPU.
    pub fn borrow_pages(self, start: u64, size: u64) -> Option<std::sync::Arc<crate::host::Pages>> {
        // SAFETY: offering them is what the ioctl means.
        unsafe { crate::host::Pages::borrowed(start, size) }
    }
}
