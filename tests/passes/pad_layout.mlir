// RUN: xasc-opt %s -p asc-pad-layout 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc check %s -p asc-compile --entry to_nz | filecheck %s --check-prefix PADDED
// RUN: xasc check %s -p asc-lower-layouts --entry to_nz | filecheck %s --check-prefix UNPADDED

// PADDED:   bank-conflict cycles (modelled): 0
// UNPADDED: bank-conflict cycles (modelled): 1,008

!half = !ascv.reg<f16>
#nz = #asc.layout<(144:32), (16:2, 8:4608)>

// Rows of ND go to NZ. Block stride 144 becomes 145.
// CHECK-LABEL: @to_nz
// CHECK:       asc.alloc : memref<144x128xf16, #asc.layout<(144:32), (16:2, 8:4640)>, #asc.ub>
func.func @to_nz(%x: memref<144x128xf16, #asc.ub>, %out: memref<144x128xf16, #nz, #asc.l1>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %c144 = arith.constant 144 : index
  %scratch = asc.alloc : memref<144x128xf16, #nz, #asc.ub>
  asc.vf {
    %all = ascv.create_mask b16 all
    scf.for %r = %c0 to %c144 step %c1 {
      %row = ascv.load %x[%r, %c0:] : !half
      ascv.store %row, %scratch[%r, %c0:], %all
    }
  }
  asc.copy %scratch[%c0, %c0] to %out[%c0, %c0] size [%c144, %c128]
  func.return
}

// A stride of 2 mod 4 costs a load nothing, so there is nothing to gain.
// CHECK-LABEL: @only_loaded
// CHECK:       #asc.layout<(6:32), (16:2, 8:192)>
func.func @only_loaded() {
  %c0 = arith.constant 0 : index
  %scratch = asc.alloc : memref<6x128xf16, #asc.layout<(6:32), (16:2, 8:192)>, #asc.ub>
  asc.vf {
    %row = ascv.load %scratch[%c0, %c0:] : !half
  }
  func.return
}

// CHECK-LABEL: @visible
// CHECK-SAME:  8:4608
func.func @visible(%x: memref<144x128xf16, #nz, #asc.ub>) {
  %c0 = arith.constant 0 : index
  asc.vf {
    // REMARK: pad_layout.mlir:[[# @LINE + 1]]:5: remark: %x keeps its bank conflicts: others can see its layout
    %row = ascv.load %x[%c0, %c0:] : !half
  }
  func.return
}

// CHECK-LABEL: @no_room
// CHECK:       8:4608
func.func @no_room(%rest: memref<217088xi8, #asc.ub>) {
  %c0 = arith.constant 0 : index
  // REMARK-NEXT: :[[# @LINE + 1]]:3: remark: %scratch keeps bank conflicts: padding them away takes 256 B more than UB has
  %scratch = asc.alloc : memref<144x128xf16, #nz, #asc.ub>
  asc.vf {
    %all = ascv.create_mask b16 all
    %row = ascv.load %scratch[%c0, %c0:] : !half
    ascv.store %row, %scratch[%c0, %c0:], %all
  }
  func.return
}
