//! Batches of copies, prefetches and discards.

use super::declare::*;
use crate::calls::batches::{Ranges, Runs, copy_boxes, copy_ranges};
use crate::prelude::*;

exports! {
    hipMemcpyBatchAsync(
        to: In<Address>, from: In<Address>, sizes: In<usize>, count: usize,
        attributes: In<hipMemcpyAttributes>, starts: In<usize>, run_count: usize,
        failed: Out<usize>, stream: StreamHandle
    ) => {
        let attributes = Runs(attributes, starts, run_count);
        copy_ranges([to, from], sizes.slice(count)?, attributes, failed, stream)
    };
    // Only a swap has a second size.
    hipExtMemcpyBatchAsync(
        to: In<Address>, from: In<Address>, sizes: In<usize>, _swapped_sizes: Address,
        waits: Address, signals: Address, count: usize, attributes: In<hipExtMemcpyAttributes>,
        starts: In<usize>, run_count: usize, stream: StreamHandle
    ) => {
        if !waits.is_null() || !signals.is_null() {
            return refuse_unbuilt("copies that wait for a word of memory, or change one,");
        }
        let (attributes, sizes) = (Runs(attributes, starts, run_count), sizes.slice(count)?);
        copy_ranges([to, from], sizes, attributes, Out::NULL, stream)
    };
    hipMemcpy3DBatchAsync(
        count: usize, copies: In<hipMemcpy3DBatchOp>, failed: Out<usize>, flags: u64,
        stream: StreamHandle
    ) => valid(flags == 0).and_then(|()| copy_boxes(copies.slice(count)?, failed, stream));

    // A discard leaves the contents undefined, and we leave them as they are.
    hipMemDiscardBatchAsync,
    hipDrvMemDiscardBatchAsync(
        ranges: In<Address>, sizes: In<usize>, count: usize, flags: u64, stream: StreamHandle
    ) => Ranges::new(ranges, sizes, count, flags, stream).map(drop);
    hipMemDiscardAndPrefetchBatchAsync,
    hipDrvMemDiscardAndPrefetchBatchAsync,
    hipMemPrefetchBatchAsync(
        ranges: In<Address>, sizes: In<usize>, count: usize, locations: In<hipMemLocation>,
        starts: In<usize>, run_count: usize, flags: u64, stream: StreamHandle
    ) => {
        let locations = Runs(locations, starts, run_count);
        Ranges::new(ranges, sizes, count, flags, stream)?.prefetch(locations)
    };
}
