//! The matrix product C = A·B behind dense layers and convolutions.
//!
//! A tile of C, a few rows by two vectors, stays in registers while values of A are broadcast against rows of B. A is read
//! where it is. B is cut into *panels*, whose rows are [`MAX_LANES`] long and follow one another: the innermost loop then
//! checks no bounds, and rows that were a power of two apart do not push each other out of the cache.

use std::{cell::RefCell, ops::Range};

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::ArrayView2;

use super::{Buffer, MAX_LANES, add_outer, load, store};

/// A row of a panel.
type Line = [f32; MAX_LANES];

/// The lines of B that are worked on at a time, so that they stay in the first-level cache.
const BLOCK: usize = 192;

thread_local!(static PANELS: RefCell<Buffer> = RefCell::new(Buffer::new(BLOCK * MAX_LANES)));

/// Where each row of a matrix starts.
#[derive(Clone, Copy)]
pub enum Starts<'a> {
    /// At a regular distance.
    Stride(usize),
    Listed(Table<'a>),
}

/// Rows that start at the listed features of some activations. They may overlap.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub features: &'a [usize],
    pub lanes: usize,
}

impl Starts<'_> {
    #[inline(always)]
    fn of(self, row: usize) -> usize {
        match self {
            Self::Stride(stride) => row * stride,
            Self::Listed(Table { features, lanes }) => features[row] * lanes,
        }
    }
}

/// A matrix as some values and where its rows start in them.
pub struct Rows<'a, V>(pub V, pub Starts<'a>);

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a> {
    Zero,
    /// One value for each row.
    Biases(&'a [f32]),
    /// What C already holds.
    Output,
}

/// Sets `columns` columns of `c` to `onto + a·b`.
///
/// `a` is contiguous, in either order. The rows of `b` are read in whole tiles, so they must be padded to that width.
pub fn multiply(
    level: Level,
    a: ArrayView2<f32>,
    b: Rows<&[f32]>,
    c: Rows<&mut [f32]>,
    columns: usize,
    onto: Onto,
) {
    let (rows, depth) = a.dim();
    let transposed = !a.is_standard_layout();
    let a = a.to_slice_memory_order().expect("the left matrix is contiguous");
    let mut product = Product { a, rows, depth, transposed, c };
    let block_depth = depth.div_ceil(depth.div_ceil(BLOCK));
    let block_width = BLOCK / block_depth * MAX_LANES;
    PANELS.with_borrow_mut(|room| {
        for first in (0..depth).step_by(block_depth) {
            let (steps, onto) =
                (first..depth.min(first + block_depth), if first == 0 { onto } else { Onto::Output });
            for left in (0..columns).step_by(block_width) {
                let columns = left..columns.min(left + block_width);
                // A dense layer's activations are a panel as they are, when every lane is in use.
                let panels = if let Starts::Stride(MAX_LANES) = b.1
                    && let Some(lines) = b.0.as_chunks().0.get(steps.clone())
                {
                    lines
                } else {
                    let room = room.as_chunks_mut().0;
                    dispatch!(level, simd => pack(simd, &b, steps.clone(), columns.clone(), room));
                    &*room
                };
                let block = Block { steps: steps.clone(), columns, panels, onto };
                dispatch!(level, simd => product.block(simd, &block));
            }
        }
    });
}

#[inline(always)]
pub(super) fn width<S: Simd>(_: S) -> usize {
    2 * S::f32s::LEN
}

/// Copies some rows and columns of B into panels.
#[inline(always)]
fn pack<S: Simd>(simd: S, b: &Rows<&[f32]>, steps: Range<usize>, columns: Range<usize>, panels: &mut [Line]) {
    let (depth, len) = (steps.len(), columns.len().next_multiple_of(width(simd)));
    for (mut line, step) in steps.enumerate() {
        let (whole, rest) = b.0[b.1.of(step) + columns.start..][..len].as_chunks::<MAX_LANES>();
        for values in whole {
            copy(simd, values, &mut panels[line]);
            line += depth;
        }
        if !rest.is_empty() {
            copy(simd, rest, &mut panels[line]);
        }
    }
}

/// In WebAssembly, a call to copy memory would cost more than these few vectors.
#[inline(always)]
fn copy<S: Simd>(simd: S, from: &[f32], to: &mut Line) {
    for vector in 0..MAX_LANES / S::f32s::LEN {
        let at = vector * S::f32s::LEN;
        if at + S::f32s::LEN <= from.len() {
            store::<S>(load(simd, from, at), to, at);
        }
    }
}

struct Product<'a> {
    a: &'a [f32],
    rows: usize,
    depth: usize,
    transposed: bool,
    c: Rows<'a, &'a mut [f32]>,
}

/// Some rows and columns of B.
struct Block<'a> {
    steps: Range<usize>,
    columns: Range<usize>,
    panels: &'a [Line],
    onto: Onto<'a>,
}

impl Product<'_> {
    /// Goes down C in strips as tall as the registers allow, avoiding a thin strip at the end.
    #[inline(always)]
    fn block<S: Simd>(&mut self, simd: S, block: &Block) {
        let mut top = 0;
        while top < self.rows {
            top += match self.rows - top {
                8 | 11.. if const { S::f32s::LEN >= 16 } => self.strip::<S, 8>(simd, top, block),
                6 | 9.. if const { S::f32s::LEN >= 8 } => self.strip::<S, 6>(simd, top, block),
                4 | 7.. => self.strip::<S, 4>(simd, top, block),
                3.. => self.strip::<S, 3>(simd, top, block),
                2 => self.strip::<S, 2>(simd, top, block),
                _ => self.strip::<S, 1>(simd, top, block),
            };
        }
    }

    /// Works out `M` rows of C, and returns `M`.
    #[inline(always)]
    fn strip<S: Simd, const M: usize>(&mut self, simd: S, top: usize, block: &Block) -> usize {
        let (mut starts, mut firsts) = ([0; M], [0.0; M]);
        for (i, start) in starts.iter_mut().enumerate() {
            *start = self.c.1.of(top + i) + block.columns.start;
        }
        if let Onto::Biases(biases) = block.onto {
            firsts.copy_from_slice(&biases[top..top + M]);
        }
        let (depth, add) = (block.steps.len(), matches!(block.onto, Onto::Output));
        let mut left = 0;
        while left < block.columns.len() {
            let mut sums = [[S::f32s::splat(simd, 0.0); 2]; M];
            for (sums, first) in sums.iter_mut().zip(firsts) {
                *sums = [S::f32s::splat(simd, first); 2];
            }
            let panel = &block.panels[left / MAX_LANES * depth..][..depth];
            // Written so that the compiler sees it end within a line.
            let column = left % MAX_LANES / width(simd) * width(simd);
            self.tile(simd, &mut sums, top, block.steps.start, panel, column);
            let len = block.columns.len() - left;
            if len >= width(simd) {
                for (mut sums, start) in sums.into_iter().zip(starts) {
                    let row = &mut self.c.0[start + left..start + left + width(simd)];
                    if add {
                        sums = [sums[0] + load(simd, row, 0), sums[1] + load(simd, row, S::f32s::LEN)];
                    }
                    store::<S>(sums[0], row, 0);
                    store::<S>(sums[1], row, S::f32s::LEN);
                }
            } else {
                for (sums, start) in sums.into_iter().zip(starts) {
                    let mut values = [0.0; MAX_LANES];
                    store::<S>(sums[0], &mut values, 0);
                    store::<S>(sums[1], &mut values, S::f32s::LEN);
                    write_part(&values, &mut self.c.0[start + left..][..len], add);
                }
            }
            left += width(simd);
        }
        M
    }

    /// Slices are cut before the loops so that the compiler can drop the checks of bounds within them. The loops are not
    /// unrolled, since V8 then runs out of registers.
    #[inline(always)]
    fn tile<S: Simd, const M: usize>(
        &self,
        simd: S,
        sums: &mut [[S::f32s; 2]; M],
        top: usize,
        first: usize,
        panel: &[Line],
        column: usize,
    ) {
        if self.transposed {
            let mut at = first * self.rows + top;
            for line in panel {
                let a = &self.a[at..at + M];
                add_step(simd, sums, std::array::from_fn(|i| a[i]), &line[column..]);
                at += self.rows;
            }
        } else {
            let rows: [_; M] =
                std::array::from_fn(|i| &self.a[(top + i) * self.depth + first..][..panel.len()]);
            for step in 0..panel.len() {
                add_step(simd, sums, std::array::from_fn(|i| rows[i][step]), &panel[step][column..]);
            }
        }
    }
}

#[inline(always)]
fn add_step<S: Simd, const M: usize>(simd: S, sums: &mut [[S::f32s; 2]; M], column: [f32; M], row: &[f32]) {
    let mut a = [S::f32s::splat(simd, 0.0); M];
    for i in 0..M {
        a[i] = S::f32s::splat(simd, column[i]);
    }
    add_outer::<S, M, 2>(sums, a, [load(simd, row, 0), load(simd, row, S::f32s::LEN)]);
}

/// The ragged right edge of C.
#[inline(never)]
fn write_part(values: &[f32], row: &mut [f32], add: bool) {
    row.iter_mut().zip(values).for_each(|(to, value)| *to = if add { *to + value } else { *value });
}
