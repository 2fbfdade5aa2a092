// RUN: xasc-opt %s --split-input-file --verify-diagnostics -p asc-lower-copies | filecheck %s

// Exact tails at a run-time pitch take one call each way, and the views go.
// CHECK-LABEL: @tiles
// CHECK-NOT:   asc.view
// CHECK:       asc.data_copy_pad %x + %{{\w+}} to %tile + %c0 bursts %rows length %{{\w+}} src_gap %{{\w+}} dst_gap %c0
// CHECK-NOT:   scf.for
// CHECK:       asc.data_copy_pad %tile + %c0 to %y + %{{\w+}} bursts %rows length %{{\w+}} src_gap %c0
func.func @tiles(%x: memref<?x?xf32>, %pitch: index, %width: index) -> memref<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %m = memref.dim %x, %c0 : memref<?x?xf32>
  %n = asc.bound %width in [1, 8192]
  %y = memref.alloc(%m, %pitch) : memref<?x?xf32>
  %xv = asc.view %x + %c0 (%m, %n, %pitch) : memref<?x?xf32, #asc.layout<[m, n, pitch] (m:4*pitch), (n:4)>>
  asc.launch %core to %c4 {
    %first = arith.muli %core, %c4 : index
    %left = arith.subi %m, %first : index
    %rows = arith.minsi %left, %c4 : index
    %tile = asc.alloc(%rows, %n) : memref<?x?xf32, #asc.layout<[rows <= 1024, n <= 8192] (rows:4*align8(n)), (align8(n):4) within 32768>, #asc.ub>
    asc.copy %xv[%first, %c0] to %tile[%c0, %c0] size [%rows, %n]
    asc.copy %tile[%c0, %c0] to %y[%first, %c0] size [%rows, %n]
  }
  func.return %y : memref<?x?xf32>
}

// A call for each column block, of which the last may be partial.
// CHECK-LABEL: @to_nz
// CHECK:       scf.for %part
// CHECK:         asc.data_copy_pad %tile + %from to %y + %to bursts %c144 length %length src_gap %c7
// CHECK-NEXT:  }
// CHECK-NEXT:  func.return
func.func @to_nz(%tile: memref<144x128xf16, #asc.ub>, %y: memref<?xf16>, %m: index, %n: index, %groups: index) {
  %c0 = arith.constant 0 : index
  %c144 = arith.constant 144 : index
  asc.assume %n in [1, 128]
  %nz = asc.view %y + %c0 (%m, %n, %groups) : memref<?x?xf16, #asc.layout<[m, n, groups] (m:32), (16:2, groups:32*m)>>
  asc.copy %tile[%c0, %c0] to %nz[%c0, %c0] size [%c144, %n]
  func.return
}

// One element to a burst, and more bursts than one call takes.
// CHECK-LABEL: @column
// CHECK:       asc.data_copy_pad %x + %c0 to %spread + %c0 bursts %c4095 length %c4 src_gap %c8 dst_gap %c0
// CHECK-NEXT:  asc.data_copy_pad %x + %c49140 to %spread + %c131040 bursts %c905 length %c4 src_gap %c8 dst_gap %c0
func.func @column(%x: memref<5000xf32, strided<[3]>>, %spread: memref<5000xf32, #asc.layout<(5000:32)>, #asc.ub>) {
  %c0 = arith.constant 0 : index
  %c5000 = arith.constant 5000 : index
  asc.copy %x[%c0] to %spread[%c0] size [%c5000]
  func.return
}

// -----

func.func @visible_neighbours(%a: memref<40xf32>, %b: memref<40xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  // CHECK: .mlir:[[# @LINE + 1]]:3: error: DataCopyPad fills whole 32 B blocks of UB, which would overwrite elements of %b beyond this box
  asc.copy %a[%c0] to %b[%c0] size [%c5]
  func.return
}

// -----

func.func @rows_within_blocks(%a: memref<4x40xf32>, %b: memref<4x5xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  // CHECK: .mlir:[[# @LINE + 1]]:3: error: each run that is contiguous in both %a and %b must start a 32 B block of UB
  asc.copy %a[%c0, %c0] to %b[%c0, %c0] size [%c4, %c5]
  func.return
}
