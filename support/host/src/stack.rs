//! Room on the stack. The program may call us from a thread or a fibre that has only a few pages.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::{hint, ptr};

use corosensei::stack::{DefaultStack, Stack};

/// Several times what our deepest call takes, unoptimised.
const ROOM: usize = 256 << 10;
/// As much as a main thread has, since we pass some calls on to AMD's compiler.
const SPARE_SIZE: usize = 8 << 20;

/// The stack pointers that have [`ROOM`] below them.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Roomy {
    lowest: usize,
    extent: usize,
}

thread_local! {
    static ROOMY: Cell<Roomy> = const { Cell::new(Roomy::UNKNOWN) };
    /// Kept from one call to the next. Once it has been destroyed, each call maps a stack of its own.
    static SPARE: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

impl Roomy {
    const UNKNOWN: Self = Self { lowest: 0, extent: 0 };

    fn of_stack(bottom: usize, size: usize) -> Self {
        Self { lowest: bottom + ROOM, extent: size.saturating_sub(ROOM) }
    }

    fn of_this_thread() -> Self {
        let (mut attributes, mut bottom, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
        // SAFETY: the attributes are used only if the first call has initialised them.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut size);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        Self::of_stack(bottom.addr(), size)
    }

    #[inline]
    fn includes_here(self) -> bool {
        let here = MaybeUninit::<u8>::uninit();
        here.as_ptr().addr().wrapping_sub(self.lowest) < self.extent
    }
}

/// Runs `body` where it is if there is room, and otherwise on a spare stack. A stack that is not the
/// thread's own is of unknown size, and counts as full.
#[inline]
pub fn with_room<T>(body: impl FnOnce() -> T) -> T {
    if ROOMY.get().includes_here() { body() } else { find_room(body) }
}

#[cold]
#[inline(never)]
fn find_room<T>(body: impl FnOnce() -> T) -> T {
    let (mut body, mut result) = (Some(body), None);
    run_in_room(&mut || result = body.take().map(|body| body()));
    result.expect("the body has run")
}

fn run_in_room(body: &mut dyn FnMut()) {
    if ROOMY.get() == Roomy::UNKNOWN {
        ROOMY.set(Roomy::of_this_thread());
        if ROOMY.get().includes_here() {
            return body();
        }
    }
    let kept = SPARE.try_with(Cell::take).ok().flatten();
    // Without memory for another stack, this one may yet do.
    let Some(mut spare) = kept.or_else(|| DefaultStack::new(SPARE_SIZE).ok()) else {
        return body();
    };
    let _own = PutBack(ROOMY.replace(Roomy::of_stack(spare.base().get() - SPARE_SIZE, SPARE_SIZE)));
    corosensei::on_stack(&mut spare, body);
    _ = SPARE.try_with(|kept| kept.set(Some(spare)));
}

struct PutBack(Roomy);

impl Drop for PutBack {
    fn drop(&mut self) {
        ROOMY.set(self.0);
    }
}

pub fn touch_thread_local_data() {
    ROOMY.with(|data| _ = hint::black_box(data));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes at least `pages` of stack, and gives the address of the deepest.
    fn descend(pages: usize) -> usize {
        let page = hint::black_box([0u8; 4096]);
        let deepest = if pages == 0 { page.as_ptr().addr() } else { descend(pages - 1) };
        hint::black_box(&page);
        deepest
    }

    #[test]
    #[expect(clippy::disallowed_methods, reason = "it stands for the program's")]
    fn a_small_thread_borrows_one_stack_for_all_its_calls() {
        let calls = || [(); 2].map(|()| with_room(|| with_room(|| descend(100))));
        let small = std::thread::Builder::new().stack_size(16 << 10).spawn(calls).unwrap();
        let [first, second] = small.join().unwrap();
        assert_eq!(first, second);
    }

    #[test]
    fn a_large_thread_stays_on_its_own() {
        assert!(descend(0).abs_diff(with_room(|| descend(0))) < ROOM);
    }
}
