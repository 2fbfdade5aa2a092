// RUN: xasc-opt %s --split-input-file --verify-diagnostics -p asc-lower-layouts | filecheck %s
// RUN: sed '/^\/\/ -----/,$d' %s > %t.mlir
// RUN: xasc check %t.mlir -p asc-lower-layouts --sweep c=0..3

!half = !ascv.reg<f16>
!plain = memref<4x128xf16, #asc.ub>
!blocked = memref<4x128xf16, #asc.layout<(4:32), (16:2, 8:160)>, #asc.ub>

// CHECK-LABEL: @every_form
// CHECK:       %unused = asc.alloc : memref<640xi8, #asc.ub>
// CHECK:       %[[PLAIN:\w+]] = arith.muli %c, %c256
// CHECK:       %[[BLOCKED:\w+]] = arith.muli %c, %c32
// CHECK:       %a = ascv.load_align %x + %[[PLAIN]] :
// CHECK:       %one = ascv.load_align broadcast %y +
// CHECK:       %b = ascv.load_blocks %y + %[[BLOCKED]] stride %c5, %all_b16
// CHECK:       ascv.load_blocks %y + %[[BLOCKED]] stride %c5, %blocks
// CHECK:       %spread, %{{\w+}} = ascv.interleave
// CHECK:       ascv.store_align %sum, %out + %[[PLAIN]], %all
// CHECK:       ascv.store_blocks %a, %whole + %[[BLOCKED]] stride %c5, %all
// CHECK:       %packed, %{{\w+}} = ascv.deinterleave %spread, %spread
// CHECK:       ascv.store_blocks %packed, %part + %[[BLOCKED]] stride %c5, %blocks_1
func.func @every_form(%x: !plain, %y: !blocked, %out: !plain, %whole: !blocked, %part: !blocked, %c: index) {
  %c0 = arith.constant 0 : index
  %c21 = arith.constant 21 : index
  %unused = asc.alloc : memref<10x32xf16, #asc.ub>
  asc.vf {
    %all = ascv.create_mask b16 all
    %a = ascv.load %x[%c, %c0:] : !half
    %one = ascv.load broadcast %y[%c, %c21] : !half
    %b = ascv.load %y[%c, %c0:] : !half
    %spread = ascv.load unpack %y[%c, %c0:] : !half
    %sum = ascv.add %b, %one, %all : !half
    ascv.store %sum, %out[%c, %c0:], %all
    ascv.store %a, %whole[%c, %c0:], %all
    ascv.store pack %spread, %part[%c, %c0:], %all
  }
  func.return
}

// -----

func.func @across_tiles(%x: memref<64x64xf32, #asc.layout<(8:32, 8:2048), (8:4, 8:256)>, #asc.ub>, %c: index) {
  asc.vf {
    // CHECK: lower_layouts.mlir:[[# @LINE + 1]]:5: error: no instruction makes this access: the elements along axis 0 of %x are neither adjacent in memory nor evenly spaced
    %column = ascv.load %x[%c:, %c] : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @uneven(%x: memref<64xf32, #asc.layout<(8:4, 2:64, 4:256)>, #asc.ub>) {
  %c0 = arith.constant 0 : index
  asc.vf {
    // CHECK: :[[# @LINE + 1]]:5: error: no instruction makes this access: its blocks are not evenly spaced
    %column = ascv.load %x[%c0] : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @partial_block(%x: memref<64xf32, #asc.layout<(8:4, 8:96)>, #asc.ub>, %s: f32) {
  %c0 = arith.constant 0 : index
  asc.vf {
    %three = ascv.create_mask b32 vl3
    %splat = ascv.duplicate %s : !ascv.reg<f32>
    // CHECK: :[[# @LINE + 1]]:5: error: this layout needs a block-strided store, whose mask must enable whole 32 B blocks
    ascv.store %splat, %x[%c0], %three
  }
  func.return
}

// -----

// CHECK-LABEL: @no_index_needed
// CHECK-NOT:   ascv.arange
// CHECK:       %evens = ascv.load_align downsample %h
// CHECK:       %twice = ascv.load_align upsample %h
// CHECK:       %scales = ascv.load_align per_block %x
// CHECK:       %wide, %{{\w+}} = ascv.load_deinterleave %x
func.func @no_index_needed(%x: memref<128xf32, #asc.ub>, %h: memref<256xf16, #asc.ub>) {
  %c0 = arith.constant 0 : index
  asc.vf {
    %evens = ascv.load %h[%c0] every 2 : !ascv.reg<f16>
    %twice = ascv.load %h[%c0] repeat 2 : !ascv.reg<f16>
    %scales = ascv.load %x[%c0] repeat 8 : !ascv.reg<f32>
    %wide = ascv.load %x[%c0] every 2 : !ascv.reg<f32>
  }
  func.return
}

// -----

// Both loads share one ramp, and the second's constant offset is added outside the loop.
// CHECK-LABEL: @hoisted
// CHECK:       ascv.arange
// CHECK-NOT:   ascv.arange
// CHECK:       ascv.adds
// CHECK:       ascv.loop
// CHECK-NEXT:    arith.muli %i, %c32
// CHECK-NEXT:    %a = ascv.gather
// CHECK-NEXT:    %b = ascv.gather
// CHECK-NEXT:  }
func.func @hoisted(%x: memref<32xf32, #asc.ub>) {
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %c256 = arith.constant 256 : index
  asc.vf {
    ascv.loop %i to %c4 {
      %first = arith.muli %i, %c256 : index
      %second = arith.addi %first, %c64 : index
      %a = ascv.load %x[%first] repeat 32 : !ascv.reg<f32>
      %b = ascv.load %x[%second] repeat 32 : !ascv.reg<f32>
    }
  }
  func.return
}

// -----

func.func @too_far(%x: memref<128x1024xi8, #asc.ub>) {
  %c0 = arith.constant 0 : index
  asc.vf {
    // CHECK: :[[# @LINE + 1]]:5: error: this access to %x needs a gather or scatter whose 16-bit indices may pass 65,535
    %column = ascv.load unpack %x[%c0:, %c0] : !ascv.reg<i8>
  }
  func.return
}
