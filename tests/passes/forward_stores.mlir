// RUN: xasc-opt %s -p asc-forward-stores | filecheck %s
// RUN: xasc check %s -p asc-forward-stores --entry chain
// RUN: xasc check %s -p asc-forward-stores --entry disturbed --sweep n=0,8,64

!reg = !ascv.reg<f32>
!row = memref<128xf32, #asc.ub>

// The scratch buffer goes, and so does the first store to %y.
// CHECK-LABEL: @chain
// CHECK-NOT:   asc.alloc
// CHECK:       %a = ascv.load %x
// CHECK-NEXT:  %b = ascv.neg %a
// CHECK-NEXT:  %d = ascv.add %b, %b
// CHECK-NEXT:  ascv.store %d, %y
// CHECK-NEXT:  }
func.func @chain(%x: !row, %y: !row) {
  %c0 = arith.constant 0 : index
  %scratch = asc.alloc : !row
  asc.vf {
    %all = ascv.create_mask b32 all
    %a = ascv.load %x[%c0:] : !reg
    ascv.store %a, %scratch[%c0:], %all
    %again = ascv.load %scratch[%c0:] : !reg
    %b = ascv.neg %again, %all : !reg
    ascv.store %b, %y[%c0:], %all
    %c = ascv.load %y[%c0:] : !reg
    %d = ascv.add %c, %c, %all : !reg
    ascv.store %d, %y[%c0:], %all
  }
  return
}

// A store that may overlap, and one that is masked, leave the loads as they are.
// CHECK-LABEL: @disturbed
// CHECK:       ascv.store %a, %y[%c0:]
// CHECK:       %b = ascv.load %y
// CHECK:       %c = ascv.load %x
func.func @disturbed(%x: !row, %y: !row, %n: index) {
  %c0 = arith.constant 0 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    %some, %rest = ascv.update_mask b32 %n
    %a = ascv.load %x[%c0:] : !reg
    ascv.store %a, %y[%c0:], %all
    ascv.store %a, %y[%n:], %all
    %b = ascv.load %y[%c0:] : !reg
    ascv.store %b, %x[%n:], %some
    %c = ascv.load %x[%n:] : !reg
    ascv.store %c, %y[%n:], %all
  }
  return
}
