// RUN: xasc-opt %s --split-input-file --verify-diagnostics -p asc-plan-memory | filecheck %s
// RUN: sed '/^\/\/ -----/,$d' %s > %t.mlir
// RUN: xasc check %t.mlir -p asc-compile{depth=1} --each-pass --entry tight --sweep n=0..3
// RUN: xasc check %t.mlir -p asc-compile --each-pass --entry roomy --sweep n=0..3

!gm = memref<8xf32>
!small = memref<5xf32, #asc.ub>
!large = memref<8xf32, #asc.layout<(8:4) within 200000>, #asc.ub>

// Sizes round up to blocks. The buffers of the loop stay apart, though one could follow the other,
// and %after reuses their memory once its allocation has moved past them.
// CHECK-LABEL: @roomy
// CHECK:       %a = asc.alloc at 32 :
// CHECK:       %b = asc.alloc at 64 :
// CHECK:       %after = asc.alloc at 32 :
func.func @roomy(%given: !small, %x: !gm, %y: !gm, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %after = asc.alloc : !small
  scf.for %t = %c0 to %n step %c1 {
    %a = asc.alloc : !small
    asc.copy %x[%c0] to %a[%c0] size [%c5]
    asc.copy %a[%c0] to %y[%c1] size [%c5]
    %b = asc.alloc : !small
    asc.copy %y[%c0] to %b[%c0] size [%c5]
    asc.copy %b[%c0] to %x[%c1] size [%c5]
  }
  asc.copy %x[%c0] to %after[%c0] size [%c5]
  asc.copy %after[%c0] to %y[%c0] size [%c5]
  func.return
}

// Here they must share. %kept is in use throughout the loop, and the pinned buffer stays.
// CHECK-LABEL: @tight
// CHECK:       %kept = asc.alloc at 64 :
// CHECK:       %a = asc.alloc at 96 :
// CHECK:       %b = asc.alloc at 96 :
func.func @tight(%x: !gm, %y: !gm, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  %kept = asc.alloc at 64 : !small
  asc.copy %x[%c0] to %kept[%c0] size [%c5]
  scf.for %t = %c0 to %n step %c1 {
    asc.copy %kept[%c0] to %y[%t] size [%c5]
    %a = asc.alloc : !large
    %b = asc.alloc : !large
    asc.copy %y[%c0] to %a[%c0] size [%c8]
    asc.copy %a[%c0] to %x[%c1] size [%c5]
    asc.copy %x[%c0] to %b[%c0] size [%c8]
    asc.copy %b[%c0] to %y[%c1] size [%c5]
  }
  func.return
}

// CHECK-LABEL: @alternatives
// CHECK-COUNT-3: asc.alloc at 0 :
func.func @alternatives(%x: !gm, %n: index, %which: i1) {
  %c0 = arith.constant 0 : index
  asc.launch %core to %n {
    scf.if %which {
      %a = asc.alloc : !large
      asc.copy %x[%c0] to %a[%c0] size [%n]
    } else {
      %b = asc.alloc : !large
      asc.copy %x[%c0] to %b[%c0] size [%n]
    }
  }
  asc.launch %core to %n {
    %c = asc.alloc : !large
    asc.copy %x[%c0] to %c[%c0] size [%n]
  }
  func.return
}

// -----

func.func @too_large(%n: index) {
  %a = asc.alloc slot %n of 3 : memref<64x256xf32, #asc.ub>
  // CHECK:      .mlir:[[# @LINE + 5]]:3: error: the buffers take 262,144 B of UB, which has 253,952 B to use
  // CHECK-NEXT: %a 196,608 B at 0 (3 slots of 65,536 B)
  // CHECK-NEXT: %b 65,536 B at 196,608
  // CHECK-NEXT: multi-buffering adds 131,072 B: they fit with asc-multi-buffer{depth=2}
  // CHECK-NEXT: they fit if axis 0 of %a, %b shrinks from 64 to 62
  %b = asc.alloc : memref<64x256xf32, #asc.ub>
  asc.copy %a[%n, %n] to %b[%n, %n] size [%n, %n]
  func.return
}
