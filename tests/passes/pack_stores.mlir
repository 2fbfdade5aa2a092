// RUN: xasc-opt %s -p asc-pack-stores{pack=strips} 2> %t | filecheck %s --check-prefix STRIPS
// RUN: xasc-opt %s -p asc-pack-stores{pack=groups} 2> %t | filecheck %s --check-prefix GROUPS
// RUN: xasc-opt %s -p 'asc-pack-stores{pack=split ways=2}' 2> %t | filecheck %s --check-prefix SPLIT
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc check %s -p asc-pack-stores{pack=strips} --entry narrow
// RUN: xasc check %s -p asc-pack-stores{pack=groups} --entry narrow
// RUN: xasc check %s -p asc-compile{pack=groups} --entry narrow
// RUN: xasc check %s -p 'asc-compile{ways=2}' --entry run_time --sweep pairs=0..20
// RUN: xasc check %s -p asc-compile --entry tiles --sweep last=0..39 | filecheck %s --check-prefix LOOPS
// RUN: xasc check %s -p asc-lower-loops,asc-compile{pack=groups} --entry tiles --sweep last=0..39 | filecheck %s --check-prefix LOOPS

// LOOPS: Software Loops: 0

!reg = !ascv.reg<f32>
!half = !ascv.reg<f16>
!tile = memref<128x40xf32, strided<[1, 128]>, #asc.ub>
!narrowed = memref<128x40xf16, #asc.layout<(16:2, 8:1280), (40:32)>, #asc.l1>

// Two passes of 64 rows over 40 columns, which is no multiple of a group.
// STRIPS-LABEL: @narrow
// STRIPS:       memref<128x40xf16, #asc.layout<(16:2, 4:640, 2:5120), (20:32, 2:2560)>, #asc.ub>
// STRIPS:       scf.for %c = %c0 to %c10
// STRIPS:         %[[FAR:\w+]] = arith.addi %c, %c20
// STRIPS:         %pair, %{{\w+}} = ascv.deinterleave %h, %h_2
// STRIPS-NEXT:    ascv.store %pair, %p[%r:, %c] and [%r:, %[[FAR]]], %all_b16
// STRIPS-NEXT:    ascv.deinterleave %h_1, %h_3
// STRIPS-NOT:   ascv.store pack
// STRIPS-LABEL: @run_time

// GROUPS-LABEL: @narrow
// GROUPS:       memref<128x40xf16, #asc.layout<(16:2, 4:512, 2:8192), (16:32, 2:2048, 2:4096)>, #asc.ub>
// GROUPS:       scf.for %c = %c0 to %c8
// GROUPS-COUNT-2: ascv.deinterleave
// GROUPS:       scf.for %{{\w+}} = %c0 to %c8
// GROUPS:         ascv.store pack
func.func @narrow(%x: !tile, %out: !narrowed) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c40 = arith.constant 40 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %p = asc.alloc : memref<128x40xf16, #asc.ub>
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %r = %c0 to %c128 step %c64 {
      scf.for %c = %c0 to %c40 step %c1 {
        %column = ascv.load %x[%r:, %c] : !reg
        %h = ascv.cast %column, %all : !half
        ascv.store pack %h, %p[%r:, %c], %all
      }
    }
  }
  asc.copy %p[%c0, %c0] to %out[%c0, %c0] size [%c128, %c40]
  func.return
}

// SPLIT-LABEL: @run_time
// SPLIT:       asc.alloc(%pairs) : memref<64x40xf16, #asc.layout<[half <= 20] (16:2, 4:640), (half:32, 2:2560)>, #asc.ub>
// SPLIT:       scf.for %c = %c0 to %pairs
// SPLIT:         ascv.store %pair, %p[%c0:, %c] and
func.func @run_time(%x: !tile, %out: !narrowed, %pairs: index) {
  asc.assume %pairs in [0, 20]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %n = arith.addi %pairs, %pairs : index
  %p = asc.alloc : memref<64x40xf16, #asc.ub>
  asc.vf {
    %all = ascv.create_mask b32 all
    scf.for %c = %c0 to %n step %c1 {
      %column = ascv.load %x[%c0:, %c] : !reg
      %h = ascv.cast %column, %all : !half
      ascv.store pack %h, %p[%c0:, %c], %all
    }
  }
  asc.copy %p[%c0, %c0] to %out[%c0, %c0] size [%c64, %n]
  func.return
}

// Any width splits: the odd columns go singly in the middle. The buffer moves into the tile loop.
// SPLIT-LABEL: @tiles
// SPLIT:       scf.for %tile
// SPLIT:         asc.alloc(%half) : memref<64x40xf16, #asc.layout<[half <= 20]
// SPLIT:         ascv.deinterleave
// SPLIT:         ascv.store pack
func.func @tiles(%x: !tile, %out: memref<128x40xf16, strided<[1, 128]>>, %last: index) {
  asc.assume %last in [0, 39]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %p = asc.alloc : memref<64x40xf16, #asc.ub>
  scf.for %tile = %c0 to %c2 step %c1 {
    %r = arith.muli %tile, %c64 : index
    %n = arith.addi %last, %tile : index
    asc.vf {
      %all = ascv.create_mask b32 all
      scf.for %c = %c0 to %n step %c1 {
        %column = ascv.load %x[%r:, %c] : !reg
        %h = ascv.cast %column, %all : !half
        ascv.store pack %h, %p[%c0:, %c], %all
      }
    }
    // REMARK: pack_stores.mlir:[[# @LINE + 1]]:5: remark: packed, but the columns of %out do not lie one block apart
    asc.copy %p[%c0, %c0] to %out[%r, %c0] size [%c64, %n]
  }
  func.return
}

// SPLIT-LABEL: @declined
// SPLIT-NOT:   ascv.deinterleave
func.func @declined(%x: !tile, %seen: memref<64x40xf16, strided<[1, 64]>, #asc.ub>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c40 = arith.constant 40 : index
  %ragged = asc.alloc : memref<64x40xf16, #asc.ub>
  %summed = asc.alloc : memref<64x40xf16, #asc.ub>
  %reread = asc.alloc : memref<64x40xf16, #asc.ub>
  asc.vf {
    %all = ascv.create_mask b32 all
    %first = ascv.load %x[%c0:, %c0] : !reg
    %h = ascv.cast %first, %all : !half
    scf.for %c = %c0 to %c40 step %c1 {
      // REMARK-NEXT: :[[# @LINE + 1]]:7: remark: not packed: the layout of %seen is fixed
      ascv.store pack %h, %seen[%c0:, %c], %all
    }
    scf.for %c = %c0 to %n step %c1 {
      // REMARK-NEXT: :[[# @LINE + 1]]:7: remark: not packed: the trip count may exceed the width of %ragged
      ascv.store pack %h, %ragged[%c0:, %c], %all
    }
    %sum = scf.for %c = %c0 to %c40 step %c1 iter_args(%z = %first) -> (!reg) {
      // REMARK-NEXT: :[[# @LINE + 1]]:7: remark: not packed: the float sum on line {{[0-9]+}} is not marked reassoc
      ascv.store pack %h, %summed[%c0:, %c], %all
      %total = ascv.add %z, %first, %all : !reg
      scf.yield %total : !reg
    }
    scf.for %c = %c0 to %c40 step %c1 {
      // REMARK-NEXT: :[[# @LINE + 1]]:7: remark: not packed: %reread has users other than this store and copies
      ascv.store pack %h, %reread[%c0:, %c], %all
    }
    %again = ascv.load unpack %reread[%c0:, %c0] : !half
  }
  func.return
}
