//! The argument structures, request numbers and flags of Linux's KFD and DRM ioctls.
//!
//! These are the only definitions that the runtime and the virtual GPU share. Each argument
//! structure implements [`Ioctl`]. Pointers are `u64`, as they are in Linux.

/// Declares structures laid out as C lays them out, each with its size asserted.
macro_rules! structures {
    ($($(#[$meta:meta])* struct $name:ident [$size:literal] {
        $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)?
    })*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type),*
        }
        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

/// Gives each argument structure its request number and Linux's name for it. A row says `with
/// pointers` if the kernel follows any in it.
macro_rules! requests {
    ($group:literal; $($number:literal $direction:ident $name:ident $type:ident $(with $what:ident)?;)*) => {$(
        impl super::Ioctl for $type {
            const REQUEST: u32 =
                super::request(super::Direction::$direction, $group, $number, size_of::<$type>());
            const NAME: &'static str = stringify!($name);
            const HAS_POINTERS: bool = !stringify!($($what)?).is_empty();
        }
    )*};
}

pub mod drm;
mod event;
mod memory;
mod process;
mod queue;
mod svm;

pub use event::*;
pub use memory::*;
pub use process::*;
pub use queue::*;
pub use svm::*;

/// The arguments of one ioctl.
pub trait Ioctl: bytemuck::Pod + std::fmt::Debug {
    /// The second argument of `ioctl(2)`.
    const REQUEST: u32;
    /// Linux's name for the request, without its prefix.
    const NAME: &'static str;
    const HAS_POINTERS: bool;
}

/// Which way the kernel copies the arguments.
enum Direction {
    In = 1,
    Out = 2,
    InOut = 3,
}

const fn request(direction: Direction, group: u8, number: u8, size: usize) -> u32 {
    (direction as u32) << 30 | (size as u32) << 16 | (group as u32) << 8 | number as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected numbers are what a C compiler makes of Linux's headers.
    #[test]
    fn request_numbers_match_linux() {
        assert_eq!(GetVersion::REQUEST, 0x8008_4b01);
        assert_eq!(CreateQueue::REQUEST, 0xc060_4b02);
        assert_eq!(AcquireVm::REQUEST, 0x4008_4b15);
        assert_eq!(AllocMemory::REQUEST, 0xc028_4b16);
        assert_eq!(WaitEvents::REQUEST, 0xc018_4b0c);
        assert_eq!(Svm::REQUEST, 0xc018_4b20);
        assert_eq!(drm::Version::REQUEST, 0xc040_6400);
        assert_eq!(drm::Info::REQUEST, 0x4020_6445);
    }
}
