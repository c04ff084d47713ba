//! The order of ranks, and each thread's record of what it holds.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::panic::Location;

/// Decided where this crate is built, so it holds too for a crate without debug assertions.
const IS_CHECKED: bool = cfg!(debug_assertions);

/// The crates that share a library, from the top down. Each one's ranks are all above the next's.
#[derive(Clone, Copy, Debug)]
pub enum Tier {
    /// The crate that makes the library or program, such as either shim.
    Top = 1,
    Runtime,
    Kfd,
    Device,
    Engine,
    Monitor,
}

/// Where a rank stands in the order.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    name: &'static str,
    /// Grows downwards.
    depth: u16,
    /// Whether a thread may hold several locks of this rank.
    admits_several: bool,
}

impl Place {
    #[doc(hidden)]
    pub const fn new(name: &'static str, tier: Tier, index: u8) -> Self {
        Self { name, depth: (tier as u16) << 8 | index as u16, admits_several: false }
    }

    #[doc(hidden)]
    pub const fn several(self) -> Self {
        Self { admits_several: true, ..self }
    }

    fn may_follow(&self, held: &Self) -> bool {
        self.depth > held.depth || (self.depth == held.depth && self.admits_several)
    }
}

pub trait Rank {
    const PLACE: &'static Place;
}

/// Declares a crate's ranks, from the top down, after its [`Tier`]. A thread may hold more than one
/// lock of a rank marked `several`, whose comment must then say in what order they are taken.
///
/// ```text
/// wavehost_host::ranks! {
///     Runtime:
///     /// A parent's before its children's.
///     Graph(several),
///     Stream,
/// }
/// ```
#[macro_export]
macro_rules! ranks {
    ($tier:ident: $($(#[$comment:meta])* $name:ident $(($several:ident))?),+ $(,)?) => {
        enum Order { $($name),+ }
        $(
            $(#[$comment])*
            pub enum $name {}

            impl $crate::sync::Rank for $name {
                const PLACE: &'static $crate::sync::Place = &$crate::sync::Place::new(
                    concat!(module_path!(), "::", stringify!($name)),
                    $crate::sync::Tier::$tier,
                    Order::$name as u8,
                )$(.$several())?;
            }
        )+
    };
}

/// The lowest rank.
pub enum Leaf {}

impl Rank for Leaf {
    const PLACE: &'static Place = &Place { name: "a leaf", depth: u16::MAX, admits_several: false };
}

/// The highest rank, of what may be held while the program runs.
pub enum Program {}

impl Rank for Program {
    const PLACE: &'static Place = &Place { name: "the program", depth: 0, admits_several: true };
}

/// The locks of one rank that a thread holds.
#[derive(Clone, Copy)]
struct Holding {
    place: &'static Place,
    first_taken: &'static Location<'static>,
    count: usize,
}

/// Plain data, so that it is there after the thread's destructors have run. A forked child inherits
/// it together with the guards that it describes.
struct Record {
    ranks: [Cell<Option<Holding>>; 16],
    length: Cell<usize>,
}

thread_local! {
    static RECORD: Record =
        const { Record { ranks: [const { Cell::new(None) }; _], length: Cell::new(0) } };
}

impl Record {
    fn find(&self, is_wanted: impl Fn(&Holding) -> bool) -> Option<(usize, Holding)> {
        let at = |index: usize| Some((index, self.ranks[index].get().filter(&is_wanted)?));
        (0..self.length.get()).rev().find_map(at)
    }

    fn add(&self, place: &'static Place, first_taken: &'static Location<'static>) {
        let known = self.find(|held| held.place.depth == place.depth);
        let (index, held) = known.unwrap_or_else(|| {
            (self.length.replace(self.length.get() + 1), Holding { place, first_taken, count: 0 })
        });
        self.ranks[index].set(Some(Holding { count: held.count + 1, ..held }));
    }

    fn remove(&self, place: &Place) {
        let (index, held) = self.find(|held| held.place.depth == place.depth).expect("it is held");
        self.ranks[index].set(Some(Holding { count: held.count - 1, ..held }));
        if held.count == 1 {
            self.length.update(|length| length - 1);
            self.ranks[index].set(self.ranks[self.length.get()].take());
        }
    }
}

/// Aborts, since every export and every thread of ours would catch a panic and carry on.
#[track_caller]
fn check(wanted: &Place) {
    let obstacle = RECORD.with(|record| record.find(|held| !wanted.may_follow(held.place)));
    let Some((_, held)) = obstacle else { return };
    let message = format!(
        "wavehost: lock order: {} is wanted at {}, under {} taken at {}\n{}\n",
        wanted.name,
        Location::caller(),
        held.place.name,
        held.first_taken,
        Backtrace::force_capture(),
    );
    _ = io::stderr().write_all(message.as_bytes());
    std::process::abort();
}

#[inline]
#[track_caller]
pub fn check_call_of_program() {
    if IS_CHECKED {
        check(Program::PLACE);
    }
}

/// A lock's entry in its thread's record.
pub struct Held<R: Rank>(PhantomData<*const R>);

impl<R: Rank> Held<R> {
    /// For a lock that the thread is about to wait for.
    #[inline]
    #[track_caller]
    pub fn in_order() -> Self {
        if IS_CHECKED {
            check(R::PLACE);
        }
        Self::in_any_order()
    }

    #[inline]
    #[track_caller]
    pub fn in_any_order() -> Self {
        if IS_CHECKED {
            let caller = Location::caller();
            RECORD.with(|record| record.add(R::PLACE, caller));
        }
        Self(PhantomData)
    }

    /// Runs `action`, which gives up the lock and then waits for it again.
    #[inline]
    #[track_caller]
    pub fn suspend<T>(&mut self, action: impl FnOnce() -> T) -> T {
        struct Resume(&'static Place, &'static Location<'static>);
        impl Drop for Resume {
            fn drop(&mut self) {
                RECORD.with(|record| record.add(self.0, self.1));
            }
        }
        if !IS_CHECKED {
            return action();
        }
        RECORD.with(|record| record.remove(R::PLACE));
        check(R::PLACE);
        let _resume = Resume(R::PLACE, Location::caller());
        action()
    }
}

impl<R: Rank> Drop for Held<R> {
    #[inline]
    fn drop(&mut self) {
        if IS_CHECKED {
            RECORD.with(|record| record.remove(R::PLACE));
        }
    }
}
