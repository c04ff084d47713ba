//! Shared virtual memory: telling the driver how GPUs are to use the process's own pages.

use std::ops::Range;

use crate::uapi::{Ioctl, Svm, SvmAttribute, svm_operation};
use crate::{Errno, Error, Kfd, PAGE_SIZE, Result};

/// Where a request's number holds the size of its arguments, and how large that can be.
const SIZE_SHIFT: u32 = 16;
const MOST_ATTRIBUTES: usize = ((1 << 14) - 1 - size_of::<Svm>()) / size_of::<SvmAttribute>();

impl Kfd {
    /// Applies `attributes` to the pages that `bytes` touch. The GPUs that they name must have been
    /// [acquired](crate::Gpu::acquire).
    ///
    /// # Safety
    /// GPUs that are given access must be free to write those pages until they are unmapped.
    pub unsafe fn set_attributes(
        &self,
        bytes: Range<u64>,
        attributes: &[SvmAttribute],
    ) -> Result<()> {
        self.svm(svm_operation::SET, bytes, attributes).map(drop)
    }

    /// Answers each of `questions` with what holds for all the pages that `bytes` touch.
    pub fn attributes<const N: usize>(
        &self,
        bytes: Range<u64>,
        questions: [SvmAttribute; N],
    ) -> Result<[SvmAttribute; N]> {
        let words = self.svm(svm_operation::GET, bytes, &questions)?;
        Ok(std::array::from_fn(|index| bytemuck::cast(words[words.len() - N + index])))
    }

    fn svm(&self, op: u32, bytes: Range<u64>, attributes: &[SvmAttribute]) -> Result<Vec<u64>> {
        let end = bytes
            .end
            .checked_next_multiple_of(PAGE_SIZE)
            .filter(|_| attributes.len() <= MOST_ATTRIBUTES);
        let end = end.ok_or(Errno(libc::EINVAL)).map_err(Error::of(Svm::NAME))?;
        let start_addr = bytes.start / PAGE_SIZE * PAGE_SIZE;
        let head = Svm {
            start_addr,
            size: end.saturating_sub(start_addr),
            op,
            nattr: attributes.len() as u32,
        };
        let mut words = bytemuck::cast::<Svm, [u64; 3]>(head).to_vec();
        words.extend(attributes.iter().map(|&attribute| bytemuck::cast::<_, u64>(attribute)));
        let request = Svm::REQUEST + ((size_of_val(attributes) as u32) << SIZE_SHIFT);
        // SAFETY: the words are as many as the request says, and the callers answer for the pages.
        let result = unsafe { self.repeat(self.file, request, words.as_mut_ptr().cast()) };
        log::trace!("{head:x?} {attributes:x?}: {result:?}");
        result.map(|()| words).map_err(Error::of(Svm::NAME))
    }
}
